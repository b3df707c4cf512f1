catch_main = static_library('catch_main', 'main.cpp', dependencies: dependency('catch2'),
  override_options: ['optimization=0', 'debug=false'])
catch_dep = declare_dependency(link_with: catch_main, dependencies: dependency('threads'))
# Catch2's macros take several times as long to compile with optimisation.
unit_options = ['optimization=0']

subdir('base')
subdir('config')
subdir('diag')
subdir('netns')
subdir('wire')
subdir('stream')
subdir('socket')
subdir('link')
subdir('inband')
subdir('cm')
