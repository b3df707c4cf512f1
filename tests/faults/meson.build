executable('stream_peer', 'stream_peer.cpp', include_directories: root_include, dependencies: dependency('threads'))
