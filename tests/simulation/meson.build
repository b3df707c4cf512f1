executable('simulation',
  files(
    'kernel/calls.cpp',
    'kernel/epoll.cpp',
    'kernel/kernel.cpp',
    'kernel/tcp.cpp',
    'machine/image.cpp',
    'machine/scheduler.cpp',
    'main.cpp',
    'play.cpp',
    'programs/event_loop.cpp',
    'programs/ledger.cpp',
    'programs/plan.cpp',
    'programs/program.cpp',
    'programs/talker.cpp',
  ),
  include_directories: root_include,
  dependencies: [dependency('threads'), dependency('dl')],
  # A checked longjmp refuses to change stacks.
  cpp_args: ['-U_FORTIFY_SOURCE'],
  override_options: ['optimization=1', 'b_sanitize=none'],
  export_dynamic: true,
)

# The parts that a shared-memory connection runs through are compiled again, with a turn for the scheduler at each
# atomic operation and with the model as their kernel. The rest is linked as it is.
simulated_args = [
  '-DUSERSMC_SIMULATED', '-include', meson.current_source_dir() / 'engine/prelude.hpp', '-U_FORTIFY_SOURCE',
  '-fno-delete-null-pointer-checks',
]
simulated_options = ['optimization=1', 'b_sanitize=none']
simulated_parts = []
foreach part : ['base', 'core/config', 'core/diag', 'core/control', 'core/socket', 'core/transport',
                'core/connection', 'core/negotiate', 'core/engine']
  sources = run_command('sh', '-c', 'find "$0" -name "*.cpp" ! -name reactor.cpp ! -path "*/smcr/*" | sort',
    meson.project_source_root() / part, check: true).stdout().strip().split('\n')
  simulated_parts += static_library('simulated-' + part.underscorify(), sources,
    include_directories: root_include, cpp_args: simulated_args, override_options: simulated_options)
endforeach
simulated_parts += static_library('simulated-front-end',
  files('engine/front_end.cpp', 'engine/heap.cpp', 'engine/reactor.cpp'),
  include_directories: root_include, cpp_args: simulated_args, override_options: simulated_options)

foreach end : ['client', 'server']
  shared_module('simulated-' + end,
    link_whole: simulated_parts,
    dependencies: [dialogue_dep, verbs_dep],
    link_args: ['-static-libstdc++', '-Wl,--version-script=' + meson.current_source_dir() / 'engine/exports.map'],
    link_depends: 'engine/exports.map',
    override_options: simulated_options,
  )
endforeach
