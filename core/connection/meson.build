connection_needs = [dialogue_dep, af_smc_dep]
connection_lib = static_library('connection', files('clc_phase.cpp', 'connection.cpp', 'on_tcp.cpp', 'prospects.cpp',
  'transitions.cpp'),
  dependencies: connection_needs)
connection_dep = declare_dependency(link_with: connection_lib, dependencies: connection_needs)
