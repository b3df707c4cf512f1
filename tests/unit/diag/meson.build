test('diag', executable('unit_diag', files('log_test.cpp', 'report_test.cpp'),
  dependencies: [catch_dep, status_reader_dep], override_options: unit_options), suite: 'threads')
