wire_samples = files('samples.cpp')
test('wire', executable('unit_wire', wire_samples, files('capture_test.cpp', 'codec_test.cpp', 'layout_test.cpp'),
  cpp_args: '-DUSERSMC_CAPTURES="@0@"'.format(meson.project_source_root() / 'tests/captures'),
  dependencies: [catch_dep, wire_dep], override_options: unit_options))
