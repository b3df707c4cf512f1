executable('sequences', files('actor.cpp', 'calls.cpp', 'main.cpp', 'plan.cpp'), include_directories: root_include)
