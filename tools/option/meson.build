libbpf = dependency('libbpf', version: '>=1.0', required: false)
bpf_compiler = find_program('clang', native: true, required: false)
if not libbpf.found() or not bpf_compiler.found()
  warning('smc_option needs libbpf and clang, and is left out')
  subdir_done()
endif

# The kernel's headers want their <asm/...> from the build machine, which has no such directory for BPF.
multiarch = run_command(bpf_compiler, '-print-multiarch', check: false).stdout().strip()
if multiarch == ''
  multiarch = build_machine.cpu_family() + '-linux-gnu'
endif
compile_bpf = [bpf_compiler, '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', get_option('werror') ? '-Werror' : [],
  '-fdebug-prefix-map=' + meson.project_source_root() + '=.', '-fdebug-compilation-dir=.',
  '-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
option_object = custom_target('option.bpf.o', input: 'option.bpf.c', output: 'option.bpf.o', depfile: 'option.bpf.d',
  command: compile_bpf)
option_bytes = custom_target('option_bytes.cpp', input: option_object, output: 'option_bytes.cpp',
  command: [find_program('embed.py'), '@INPUT@', '@OUTPUT@'])
smc_option_parts = declare_dependency(sources: [files('cgroup.cpp', 'main.cpp', 'programs.cpp'), option_bytes],
  dependencies: libbpf, include_directories: root_include)

configure_file(input: 'usersmc-option.service.in', output: 'usersmc-option.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')}, install_dir: 'lib/systemd/system')
