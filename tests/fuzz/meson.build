# scripts/fuzz builds this, with clang. Elsewhere it is only there for the linter.
executable('fuzzer', wire_samples, link_rig_sources,
  # The rest of its library would bring the whole engine along.
  files('../../core/negotiate/messages.cpp'),
  files(
    'config_targets.cpp',
    'entry.cpp',
    'executable_target.cpp',
    'link_target.cpp',
    'message_target.cpp',
    'status_target.cpp',
    'wire_targets.cpp',
  ),
  dependencies: [config_dep, dialogue_dep, executable_dep, link_dep, status_reader_dep],
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
