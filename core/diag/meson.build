diag_lib = static_library('diag',
  files(
    'reason.cpp',
  ),
  dependencies: config_dep,
)
diag_dep = declare_dependency(link_with: diag_lib, dependencies: config_dep)
