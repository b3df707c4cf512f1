executable('rpc_echo', 'rpc_echo.cpp', dependencies: dependency('libtirpc', include_type: 'system'),
  override_options: ['b_sanitize=none'])
shared_module('device_profile', 'device_profile.cpp',
  dependencies: dependency('libibverbs', include_type: 'system'),
  link_args: '-Wl,--no-as-needed', override_options: ['b_sanitize=none'])
