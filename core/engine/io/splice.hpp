#pragma once
#include <fcntl.h>

#include "core/engine/io/route.hpp"

/// sendfile and splice, where one end is a connection. On a lane the bytes pass through a buffer of ours.
namespace usersmc::io {

verdict attempt_send_file(socket_entry& ours, int fd, int file, off_t* offset, std::size_t count);
verdict attempt_splice_from_pipe(socket_entry& ours, int fd, int pipe, std::size_t count, unsigned flags);
verdict attempt_splice_to_pipe(socket_entry& ours, int fd, int pipe, std::size_t count, unsigned flags);

}  // namespace usersmc::io
