config_lib = static_library('config',
  files(
    'files.cpp',
    'options.cpp',
    'rules.cpp',
    'run_directory.cpp',
    'settings.cpp',
    'ueid.cpp',
  ),
  dependencies: base_dep,
)
config_dep = declare_dependency(link_with: config_lib, dependencies: base_dep)
