test('base', executable('unit_base', files('address_test.cpp'),
  dependencies: [catch_dep, base_dep], override_options: unit_options))
