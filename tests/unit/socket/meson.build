# Optimised, unlike the other suites: the wait policy's simulations run millions of round trips.
test('socket', executable('unit_socket', files('holders_test.cpp', 'messages_test.cpp',
  'switch_pace_test.cpp', 'upgrade_policy_test.cpp', 'tcp_header_test.cpp', 'wait_policy_test.cpp'),
  dependencies: [catch_dep, negotiate_dep], override_options: ['optimization=1']))
