sequences = executable('sequences', files('actor.cpp', 'calls.cpp', 'main.cpp', 'plan.cpp', 'scenes.cpp'),
  include_directories: root_include, dependencies: dependency('threads'))
# Debian has no C++ library for musl, so the same objects are linked with glibc's and given musl's loader.
if get_option('b_sanitize') == 'none'
  executable('musl_sequences', 'lacking_in_musl.cpp', objects: sequences.extract_all_objects(recursive: false),
    link_args: ['-static-libstdc++', '-static-libgcc',
      '-Wl,--dynamic-linker=/lib/ld-musl-@0@.so.1'.format(host_machine.cpu_family())])
endif
executable('pairing',
  files('../pairing/flow.cpp', '../pairing/main.cpp', '../pairing/saved_syn.cpp', '../pairing/twins.cpp',
    '../pairing/watched.cpp'),
  include_directories: root_include, dependencies: dependency('threads'))
