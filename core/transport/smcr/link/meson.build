link_needs = [wire_dep, diag_dep, stream_dep]
link_lib = static_library('link',
  files(
    'add_link.cpp',
    'buffers.cpp',
    'cdc_mapping.cpp',
    'cdc_session.cpp',
    'smc_connection.cpp',
    'delete_link.cpp',
    'link_group.cpp',
    'rmb_elements.cpp',
    'demultiplexer.cpp',
    'demultiplexer_control.cpp',
  ),
  dependencies: link_needs,
)
link_dep = declare_dependency(link_with: link_lib, dependencies: link_needs)
