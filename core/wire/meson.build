wire_sources = files('cdc.cpp', 'clc.cpp', 'clc_proposal.cpp', 'llc.cpp', 'signal.cpp')
wire_lib = static_library('wire', wire_sources, dependencies: base_dep)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: base_dep)
