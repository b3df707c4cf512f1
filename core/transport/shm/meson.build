shm_lib = static_library('shm',
  files(
    'group_space.cpp',
    'life_sign.cpp',
    'link_group.cpp',
    'rings.cpp',
    'sealed_memory.cpp',
    'shm_fabric.cpp',
    'shm_handshake.cpp',
    'shm_stream.cpp',
    'slot_lease.cpp',
  ),
  dependencies: transport_dep,
)
shm_dep = declare_dependency(link_with: shm_lib, dependencies: transport_dep)
