link_needs = [wire_dep, diag_dep, stream_dep]
link_lib = static_library('link',
  files(
    'add_link_flow.cpp',
    'buffers.cpp',
    'cdc_mapping.cpp',
    'cdc_session.cpp',
    'delete_link_flow.cpp',
    'demultiplexer.cpp',
    'element_growth.cpp',
    'link_group.cpp',
    'link_monitor.cpp',
    'link_table.cpp',
    'multiplexer.cpp',
    'rkey_flow.cpp',
    'rmb_element.cpp',
    'rmb_table.cpp',
    'smc_connection.cpp',
  ),
  dependencies: link_needs,
)
link_dep = declare_dependency(link_with: link_lib, dependencies: link_needs)
