test('cm', executable('unit_cm',
  files(
    'credit_gate_test.cpp',
    'manager_test.cpp',
    'path_choice_test.cpp',
  ),
  dependencies: [catch_dep, cm_dep], override_options: unit_options))
