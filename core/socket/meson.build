socket_lib = static_library('socket',
  files(
    'connection.cpp',
    'connection_io.cpp',
    'connection_negotiation.cpp',
    'connection_readiness.cpp',
    'connection_upkeep.cpp',
    'hold.cpp',
    'holders.cpp',
    'inband_hold.cpp',
    'inband_state.cpp',
    'kernel_lane.cpp',
    'kernel_socket.cpp',
    'service_queue.cpp',
  ),
  dependencies: [control_dep, dialogue_dep, link_dep],
)
socket_dep = declare_dependency(link_with: socket_lib, dependencies: [control_dep, dialogue_dep, link_dep])
