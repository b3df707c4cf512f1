subdir('option')
if is_variable('smc_option_parts')
  executable('smc_option', dependencies: smc_option_parts, install: true)
endif

library_directory = get_option('libdir') / 'usersmc'
library_from_bin = []
foreach part : get_option('bindir').split('/')
  library_from_bin += '..'
endforeach
install_paths = configuration_data()
install_paths.set_quoted('USERSMC_LIBRARY_DIRECTORY', get_option('prefix') / library_directory)
install_paths.set_quoted('USERSMC_LIBRARY_FROM_BIN', '/'.join(library_from_bin + [library_directory]))
configure_file(output: 'install_paths.hpp', configuration: install_paths)

launch_lib = static_library('launch', files('launch/library.cpp', 'launch/program.cpp'), dependencies: diag_dep)
launch_dep = declare_dependency(link_with: launch_lib, dependencies: diag_dep)

# Loading a shared libstdc++ would take longer than everything else that smc_run does.
executable('smc_run', 'smc_run.cpp',
  dependencies: launch_dep,
  link_args: ['-static-libstdc++', '-static-libgcc'],
  install: true,
)
