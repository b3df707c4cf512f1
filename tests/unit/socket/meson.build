test('socket', executable('unit_socket', files('holders_test.cpp', 'messages_test.cpp', 'wait_policy_test.cpp'),
  dependencies: [catch_dep, handshake_dep], override_options: unit_options))
