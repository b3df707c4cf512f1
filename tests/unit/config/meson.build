test('config', executable('unit_config', files('settings_test.cpp'),
  dependencies: [catch_dep, config_dep], override_options: unit_options))
