stream_lib = static_library('stream', files('smcr_reader.cpp', 'smcr_writer.cpp', 'rfc_stream.cpp'), dependencies: base_dep)
stream_dep = declare_dependency(link_with: stream_lib, dependencies: base_dep)
