test('inband', executable('unit_inband', files('dialogue_test.cpp', 'reach_test.cpp', 'rfc_stream_test.cpp'),
  dependencies: [catch_dep, dialogue_dep, verbs_dep], override_options: unit_options))
