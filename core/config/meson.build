config_lib = static_library('config',
  files(
    'files.cpp',
    'options.cpp',
    'pnet_entry.cpp',
    'pnet_store.cpp',
    'pnet_text.cpp',
    'rules.cpp',
    'run_directory.cpp',
    'settings.cpp',
    'ueid.cpp',
  ),
  dependencies: netns_dep,
)
config_dep = declare_dependency(link_with: config_lib, dependencies: netns_dep)
