# Only libibverbs' header: the library is loaded at run time.
verbs_header_dep = dependency('libibverbs', include_type: 'system').partial_dependency(compile_args: true)
verbs_needs = [af_smc_dep, cm_dep, link_dep, control_dep, netns_dep, verbs_header_dep, dependency('dl')]
verbs_lib = static_library('verbs',
  files(
    'device.cpp',
    'group.cpp',
    'groups.cpp',
    'handshake.cpp',
    'interrupts.cpp',
    'library.cpp',
    'limits.cpp',
    'ports.cpp',
    'queue_pair.cpp',
    'reach.cpp',
    'ring_growth.cpp',
    'smcr_channel.cpp',
    'smcr_stream.cpp',
    'terms.cpp',
    'work_queues.cpp',
  ),
  dependencies: verbs_needs,
)
verbs_dep = declare_dependency(link_with: verbs_lib, dependencies: verbs_needs)
