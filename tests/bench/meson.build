# scripts/bench builds these by name, without the tests and their dependencies.
foreach name : ['bare_limits', 'echo_server', 'echo_client']
  executable(name, name + '.cpp', include_directories: root_include, dependencies: dependency('threads'),
    build_by_default: get_option('tests'))
endforeach
executable('reporting', 'reporting.cpp', dependencies: diag_dep, build_by_default: get_option('tests'))
executable('reporting_unprobed', 'reporting.cpp', dependencies: diag_dep, cpp_args: '-DWITHOUT_PROBES',
  build_by_default: get_option('tests'))
