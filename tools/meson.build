library_directory = get_option('libdir') / 'usersmc'
library_from_bin = []
foreach part : get_option('bindir').split('/')
  library_from_bin += '..'
endforeach
install_paths = configuration_data()
install_paths.set_quoted('USERSMC_LIBRARY_DIRECTORY', get_option('prefix') / library_directory)
install_paths.set_quoted('USERSMC_LIBRARY_FROM_BIN', '/'.join(library_from_bin + [library_directory]))
configure_file(output: 'install_paths.hpp', configuration: install_paths)

launch_lib = static_library('launch', files('launch/library.cpp', 'launch/program.cpp'),
  dependencies: executable_dep)
launch_dep = declare_dependency(link_with: launch_lib, dependencies: [config_dep, escape_dep, executable_dep])

# Static, so that it runs in any image. A sanitizer's runtime needs the loader.
executable('smc_run', 'smc_run.cpp',
  dependencies: launch_dep,
  link_args: get_option('b_sanitize') == 'none' ? ['-static-pie'] : [],
  install: true,
  install_tag: 'bundle',
)

status_reader_lib = static_library('status_reader', files('common/status_reader.cpp', 'common/table.cpp'),
  dependencies: [dependency('fmt'), diag_dep])
status_reader_dep = declare_dependency(link_with: status_reader_lib, dependencies: [dependency('fmt'), diag_dep])

# These spend their time in the kernel, and JSON and CLI11 take twice as long to compile at -O2.
tool_options = ['optimization=1', 'debug=false']
tool_libraries = [dependency('nlohmann_json'), dependency('threads'), launch_dep, netns_dep, status_reader_dep]
tools_lib = static_library('tools',
  files(
    'common/command_line.cpp',
    'common/rdma_view.cpp',
    'common/scope.cpp',
    'common/process_ids.cpp',
    'common/snapshot.cpp',
  ),
  dependencies: tool_libraries,
  override_options: tool_options,
)
tools_dep = declare_dependency(link_with: tools_lib, dependencies: tool_libraries)

smc_lib = static_library('smc',
  files(
    'smc/device.cpp',
    'smc/identity.cpp',
    'smc/linkgroup.cpp',
    'smc/request.cpp',
    'smc/stats.cpp',
    'smc/stats_json.cpp',
    'smc/stats_prometheus.cpp',
    'smc/stats_text.cpp',
  ),
  dependencies: tools_dep,
  override_options: tool_options,
)

commands = {
  'smcr': ['smc/smcr.cpp'],
  'smcd': ['smc/smcd.cpp'],
  'smcss': ['smcss/json.cpp', 'smcss/main.cpp', 'smcss/select.cpp', 'smcss/tcp_table.cpp', 'smcss/text.cpp',
    'smcss/watch.cpp'],
  'smc_chk': ['smc_chk/explain.cpp', 'smc_chk/host.cpp', 'smc_chk/live.cpp', 'smc_chk/main.cpp',
    'smc_chk/rdma.cpp', 'smc_chk/report.cpp', 'smc_chk/sockets.cpp'],
  'smc_pnet': ['smc_pnet/main.cpp', 'smc_pnet/table_files.cpp'],
  'smc_switch': ['smc_switch/main.cpp', 'smc_switch/markers.cpp', 'smc_switch/processes.cpp'],
  'smc_dbg': ['smc_dbg.cpp'],
}
foreach name, sources : commands
  executable(name, sources, link_with: smc_lib, dependencies: tools_dep, override_options: tool_options,
    install: true)
endforeach

completions = get_option('datadir') / 'bash-completion' / 'completions'
install_data('completion/usersmc.bash', rename: 'smc_run', install_dir: completions)
foreach name : ['smcss', 'smcr', 'smcd', 'smc_chk', 'smc_dbg', 'smc_pnet', 'smc_option', 'smc_switch']
  install_symlink(name, pointing_to: 'smc_run', install_dir: completions)
endforeach

subdir('option')
if is_variable('smc_option_parts')
  executable('smc_option', dependencies: [smc_option_parts, tools_dep], override_options: tool_options, install: true)
endif
