dialogue_sources = files('dialogue.cpp', 'framing.cpp')
dialogue_dep = declare_dependency(dependencies: wire_dep,
  link_with: static_library('dialogue', dialogue_sources, dependencies: wire_dep))
