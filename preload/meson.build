subdir('go')

linked_library = shared_module('usersmc-linked', go_sources,
  files(
    'libc/async_io.cpp',
    'libc/descriptors.cpp',
    'libc/exec.cpp',
    'libc/forks.cpp',
    'libc/front_end.cpp',
    'libc/heap.cpp',
    'libc/input.cpp',
    'libc/issuing.cpp',
    'libc/loader.cpp',
    'libc/output.cpp',
    'libc/privileges.cpp',
    'libc/readiness.cpp',
    'libc/real.cpp',
    'libc/signal_calls.cpp',
    'libc/signals.cpp',
    'libc/sockets.cpp',
    'libc/spawn.cpp',
    'libc/stdio.cpp',
    'libc/symbol_table.cpp',
    'libc/syscall.cpp',
    'routes/inheritance.cpp',
    'routes/loaded_object.cpp',
    'routes/newer_calls.cpp',
    'routes/redirection.cpp',
    'routes/runtimes.cpp',
    'routes/static_go.cpp',
    'routes/survey.cpp',
    'routes/unseen_waits.cpp',
    'image/late_symbols.cpp',
    'image/musl.cpp',
    'image/old_glibc.cpp',
    'image/unwinder.cpp',
  ),
  dependencies: [engine_dep, executable_dep],
  # libc's headers must declare the plain names, and let us check arguments that they promise are not null.
  cpp_args: ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-fno-delete-null-pointer-checks'],
  link_args: [
    '-static-libstdc++', '-static-libgcc',
    '-Wl,--exclude-libs,ALL', '-Wl,-Bsymbolic-functions', '-Wl,-z,now', '-Wl,-z,nodelete',
    '-Wl,--no-undefined', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
)

custom_target('usersmc-preload',
  input: linked_library,
  output: 'libusersmc-preload.so',
  command: [find_program('image/mark_abi.py'), '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: get_option('libdir') / 'usersmc',
  install_tag: 'bundle',
)

if serves_go
  executable('usersmc-go-host', 'go/host.cpp',
    include_directories: root_include,
    cpp_args: ['-fno-stack-protector', '-fno-exceptions', '-fno-builtin', '-fno-sanitize=all', '-O1'],
    link_args: ['-nostdlib', '-fno-sanitize=all'],
    export_dynamic: true,
    pie: true,
    install: true,
    install_dir: get_option('libdir') / 'usersmc',
    install_tag: 'bundle',
  )
endif

if serves_go and get_option('own_libc')
  foreach source, name : {'ld-linux-x86-64.so.2': 'ld.so', 'libc.so.6': 'libc.so.6'}
    found = run_command(cxx.cmd_array(), '-print-file-name=' + source, check: true).stdout().strip()
    install_data(run_command('realpath', found, check: true).stdout().strip(),
      rename: name,
      install_dir: get_option('libdir') / 'usersmc' / 'libc',
      install_mode: 'rwxr-xr-x',
      install_tag: 'bundle',
    )
  endforeach
endif
