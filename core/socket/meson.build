socket_lib = static_library('socket',
  files(
    'connection.cpp',
    'connection_io.cpp',
    'connection_negotiation.cpp',
    'connection_readiness.cpp',
    'connection_upkeep.cpp',
    'holders.cpp',
    'kernel_socket.cpp',
    'service_queue.cpp',
  ),
  dependencies: [diag_dep, control_dep],
)
socket_dep = declare_dependency(link_with: socket_lib, dependencies: [diag_dep, control_dep])
