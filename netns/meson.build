libnl_dep = dependency('libnl-3.0', include_type: 'system')
netns_lib = static_library('netns',
  files(
    'netlink_message.cpp',
    'netlink_socket.cpp',
    'socket_lookup.cpp',
  ),
  dependencies: [base_dep, libnl_dep],
)
netns_dep = declare_dependency(link_with: netns_lib, dependencies: [base_dep, libnl_dep])
