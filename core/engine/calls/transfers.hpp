#pragma once
#include <sys/socket.h>
#include <sys/uio.h>

#include "core/engine/front_end.hpp"

/// The calls that move bytes. They take any descriptor, from any thread.
namespace usersmc::calls {

/// read and readv.
long read(int fd, const iovec* parts, std::size_t count, kernel_call kernel);
/// preadv2.
long read_at(int fd, const iovec* parts, std::size_t count, off_t offset, int flags, kernel_call kernel);
long receive_from(int fd, void* buffer, std::size_t size, int flags, const sockaddr* address,
                  socklen_t* length, kernel_call kernel);
long receive_message(int fd, msghdr* message, int flags, kernel_call kernel);
long receive_messages(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout,
                      kernel_call kernel);

/// write, writev and sendto.
long send(int fd, const iovec* parts, std::size_t count, int flags, kernel_call kernel);
/// pwritev2.
long write_at(int fd, const iovec* parts, std::size_t count, off_t offset, int flags, kernel_call kernel);
long send_message(int fd, const msghdr* message, int flags, kernel_call kernel);
long send_messages(int fd, mmsghdr* messages, unsigned count, int flags, kernel_call kernel);

long send_file(int out, int in, off_t* offset, std::size_t count, kernel_call kernel);
long splice(int in, const void* in_offset, int out, const void* out_offset, std::size_t count, unsigned flags,
            kernel_call kernel);

}  // namespace usersmc::calls
