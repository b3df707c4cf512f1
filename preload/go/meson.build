serves_go = host_machine.cpu_family() == 'x86_64'
go_sources = serves_go ? files(
  'calls.cpp',
  'own_file.cpp',
  'patches.cpp',
  'start.cpp',
  'threads.cpp',
  'trampoline.cpp',
) : files('elsewhere.cpp')
