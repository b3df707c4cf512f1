socket_needs = [wire_dep, diag_dep, control_dep]
socket_lib = static_library('socket',
  files(
    'call_port.cpp',
    'custody.cpp',
    'fingerprint.cpp',
    'holder_cell.cpp',
    'holder_pool.cpp',
    'holders.cpp',
    'kernel_socket.cpp',
    'service_queue.cpp',
    'staging_pipe.cpp',
    'tcp_end.cpp',
    'tcp_header.cpp',
    'timestamp_clock.cpp',
  ),
  dependencies: socket_needs,
)
socket_dep = declare_dependency(link_with: socket_lib, dependencies: socket_needs)
