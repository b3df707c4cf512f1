# Apart, so that smc_run does not get the probes with it: gdb would look for them there and not in the library.
escape_lib = static_library('escape', 'escape.cpp', dependencies: base_dep)
escape_dep = declare_dependency(link_with: escape_lib, dependencies: base_dep)

diag_lib = static_library('diag',
  files(
    'capture.cpp',
    'connection_report.cpp',
    'link_report.cpp',
    'log.cpp',
    'log_line.cpp',
    'off_switch.cpp',
    'output.cpp',
    'output_file.cpp',
    'process.cpp',
    'reason.cpp',
    'stats_file.cpp',
    'stats_format.cpp',
    'status_file.cpp',
    'status_part.cpp',
    'sweep.cpp',
    'tally.cpp',
  ),
  dependencies: config_dep,
)
diag_dep = declare_dependency(link_with: diag_lib, dependencies: [config_dep, escape_dep])
