shared_module('native', files('native_processes.cpp', 'native_queued_signals.cpp',
  'native_races.cpp', 'native_signals.cpp'),
  include_directories: root_include, dependencies: dependency('threads'))
executable('before_main', 'before_main.cpp', include_directories: root_include)
