base_lib = static_library('base',
  files(
    'address.cpp',
    'hidden_fd.cpp',
    'loader_gate.cpp',
    'mapping.cpp',
    'mutex.cpp',
    'random.cpp',
  ),
  include_directories: root_include,
)
base_dep = declare_dependency(link_with: base_lib, include_directories: root_include)
