# scripts/bench builds these by name, without the tests and their dependencies.
foreach name : ['bare_limits', 'echo_server', 'echo_client', 'many_client']
  executable(name, name + '.cpp', include_directories: root_include, dependencies: dependency('threads'),
    build_by_default: get_option('tests'))
endforeach
executable('reporting', 'reporting.cpp', dependencies: diag_dep, build_by_default: get_option('tests'))
executable('reporting_unprobed', 'reporting.cpp', dependencies: diag_dep, cpp_args: '-DWITHOUT_PROBES',
  build_by_default: get_option('tests'))
if is_variable('compile_bpf')
  sockmap_object = custom_target('sockmap.bpf.o', input: 'sockmap.bpf.c', output: 'sockmap.bpf.o',
    depfile: 'sockmap.bpf.d', command: compile_bpf)
  executable('sockmap', 'sockmap.cpp', include_directories: root_include, dependencies: libbpf,
    link_depends: sockmap_object, build_by_default: get_option('tests'))
endif
