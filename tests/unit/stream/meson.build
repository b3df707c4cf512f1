lane_world = static_library('lane_world', 'lane_world.cpp', dependencies: diag_dep)
test('stream', executable('unit_stream', files('io_cursor_test.cpp', 'lane_peer_test.cpp', 'lane_simulation_test.cpp'),
  link_with: lane_world, dependencies: [catch_dep, diag_dep], override_options: unit_options), suite: 'threads')
