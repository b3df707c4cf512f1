# The simulation runs millions of steps, so it is built with optimisation, apart from Catch2.
link_rig_sources = files('fake_rdma.cpp', 'rig.cpp')
link_rig = static_library('link_rig', link_rig_sources, files('simulation.cpp'), dependencies: verbs_dep)
test('link', executable('unit_link',
  files('buffers_test.cpp', 'data_path_test.cpp', 'link_group_test.cpp', 'simulation_test.cpp',
    'window_policy_test.cpp'),
  link_with: link_rig, dependencies: [catch_dep, verbs_dep], override_options: unit_options), timeout: 300)
