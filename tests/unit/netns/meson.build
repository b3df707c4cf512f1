test('netns', executable('unit_netns',
  files(
    'socket_lookup_test.cpp',
  ),
  dependencies: [catch_dep, netns_dep], override_options: unit_options))
