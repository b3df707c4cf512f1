# Only the headers: the library is loaded on first need.
rdmacm_headers = dependency('librdmacm').partial_dependency(compile_args: true, includes: true)
cm_lib = static_library('cm',
  files(
    'failure.cpp',
    'library.cpp',
    'librdmacm_driver.cpp',
    'manager.cpp',
    'path_choice.cpp',
    'requester.cpp',
    'responder.cpp',
  ),
  dependencies: [diag_dep, rdmacm_headers],
)
cm_dep = declare_dependency(link_with: cm_lib, dependencies: [diag_dep, rdmacm_headers])
