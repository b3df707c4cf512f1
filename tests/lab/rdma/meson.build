executable('rpc_echo', 'rpc_echo.cpp', dependencies: dependency('libtirpc', include_type: 'system'),
  override_options: ['b_sanitize=none'])
