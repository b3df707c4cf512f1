control_lib = static_library('control', files('bells.cpp', 'own_threads.cpp', 'process_state.cpp', 'reactor.cpp'),
  dependencies: [base_dep, dependency('boost'), dependency('threads')])
control_dep = declare_dependency(link_with: control_lib, dependencies: [base_dep, dependency('threads')])
