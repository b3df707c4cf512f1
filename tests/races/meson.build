test('races', executable('races', files('front_end.cpp', 'main.cpp'),
  dependencies: [engine_dep, dependency('threads')]), suite: 'threads')
