test('inband', executable('unit_inband', files('dialogue_test.cpp'),
  dependencies: [catch_dep, dialogue_dep], override_options: unit_options))
