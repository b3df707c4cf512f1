handshake_lib = static_library('handshake',
  files(
    'board.cpp',
    'control_plane.cpp',
    'control_thread.cpp',
    'discovery.cpp',
    'door.cpp',
    'fabric_set.cpp',
    'local_exchange.cpp',
    'messages.cpp',
    'proof.cpp',
    'rendezvous.cpp',
    'session.cpp',
  ),
  dependencies: [socket_dep, shm_dep, verbs_dep, netns_dep],
)
handshake_dep = declare_dependency(link_with: handshake_lib, dependencies: [socket_dep, shm_dep, verbs_dep, netns_dep])
