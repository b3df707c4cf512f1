executable('stream_peer', 'stream_peer.cpp', include_directories: root_include, dependencies: dependency('threads'))
foreach name : ['client', 'epoll_server']
  executable('matrix_' + name, '../matrix' / name + '.cpp',
    include_directories: root_include, dependencies: dependency('threads'))
endforeach
