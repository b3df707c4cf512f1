# scripts/fuzz builds this, with clang. Elsewhere it is only there for the linter.
executable('fuzzer', wire_samples,
  files(
    'config_targets.cpp',
    'entry.cpp',
    'status_target.cpp',
    'wire_targets.cpp',
  ),
  dependencies: [config_dep, dialogue_dep, status_reader_dep],
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
