diag_lib = static_library('diag',
  files(
    'capture.cpp',
    'connection_report.cpp',
    'escape.cpp',
    'link_report.cpp',
    'log.cpp',
    'log_line.cpp',
    'output.cpp',
    'process.cpp',
    'reason.cpp',
    'stats_file.cpp',
    'status_file.cpp',
    'sweep.cpp',
  ),
  dependencies: config_dep,
)
diag_dep = declare_dependency(link_with: diag_lib, dependencies: config_dep)
