test('netns', executable('unit_netns',
  files(
    'choice_test.cpp',
    'device_table_test.cpp',
    'fake_kernel.cpp',
    'pnet_text_test.cpp',
    'socket_lookup_test.cpp',
  ),
  dependencies: [catch_dep, config_dep], override_options: unit_options))
