# Only the headers: the library is loaded on first need.
rdmacm_headers = dependency('librdmacm').partial_dependency(compile_args: true, includes: true)
cm_needs = [link_dep, control_dep, rdmacm_headers]
cm_lib = static_library('cm',
  files(
    'acceptor.cpp',
    'credit_gate.cpp',
    'failure.cpp',
    'library.cpp',
    'librdmacm_driver.cpp',
    'managed_pair.cpp',
    'manager.cpp',
    'negotiation.cpp',
    'path_choice.cpp',
    'requester.cpp',
    'responder.cpp',
    'service.cpp',
    'session.cpp',
  ),
  dependencies: cm_needs,
)
cm_dep = declare_dependency(link_with: cm_lib, dependencies: cm_needs)
