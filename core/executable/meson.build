executable_lib = static_library('executable', files('go_program.cpp', 'hosting.cpp'), dependencies: base_dep)
executable_dep = declare_dependency(link_with: executable_lib, dependencies: base_dep)
