shm_lib = static_library('shm',
  files(
    'inherited_channel.cpp',
    'life_sign.cpp',
    'link_group.cpp',
    'rings.cpp',
    'sealed_memory.cpp',
    'shm_channel.cpp',
    'shm_fabric.cpp',
    'shm_handshake.cpp',
  ),
  dependencies: [wire_dep, diag_dep, control_dep],
)
shm_dep = declare_dependency(link_with: shm_lib, dependencies: [wire_dep, diag_dep, control_dep])
