netns_lib = static_library('netns',
  files(
    'choice.cpp',
    'device_source.cpp',
    'device_table.cpp',
    'gid_choice.cpp',
    'inventory.cpp',
    'netlink_message.cpp',
    'netlink_socket.cpp',
    'pnet_table.cpp',
    'scan.cpp',
    'scan_interfaces.cpp',
    'socket_lookup.cpp',
  ),
  dependencies: base_dep,
)
netns_dep = declare_dependency(link_with: netns_lib, dependencies: base_dep)
