executable('sequences', files('actor.cpp', 'calls.cpp', 'main.cpp', 'plan.cpp', 'scenes.cpp'),
  include_directories: root_include, dependencies: dependency('threads'))
executable('pairing',
  files('../pairing/flow.cpp', '../pairing/main.cpp', '../pairing/saved_syn.cpp', '../pairing/twins.cpp',
    '../pairing/watched.cpp'),
  include_directories: root_include, dependencies: dependency('threads'))
