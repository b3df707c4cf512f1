#pragma once
#include <fcntl.h>

#include "preload/io/route.hpp"

/// sendfile and splice, where one end is a connection. On a lane the bytes pass through a buffer of ours.
namespace usersmc::io {

verdict attempt_send_file(socket_entry& ours, int fd, int file, off_t* offset, std::size_t count);
verdict attempt_splice_from_pipe(socket_entry& ours, int fd, int pipe, std::size_t count, unsigned flags);
verdict attempt_splice_to_pipe(socket_entry& ours, int fd, int pipe, std::size_t count, unsigned flags);

/// `kernel()` is the program's call, as libc's.
template <class Kernel>
long splice(int in, const void* in_offset, int out, const void* out_offset, std::size_t count, unsigned flags,
            Kernel kernel) {
    // Neither a pipe nor a socket takes an offset.
    constexpr unsigned known = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;
    if (in_offset != nullptr || out_offset != nullptr || count == 0 || (flags & ~known) != 0)
        return pass_through(out, direction::send, kernel);
    if (is_ours(in)) {
        const auto attempt = [&](socket_entry& ours) {
            return attempt_splice_to_pipe(ours, in, out, count, flags);
        };
        const long result = route(in, {direction::receive, count}, attempt, kernel);
        kernel_pace::stir();
        return result;
    }
    const auto attempt = [&](socket_entry& ours) {
        return attempt_splice_from_pipe(ours, out, in, count, flags);
    };
    return route(out, {direction::send, count}, attempt, kernel);
}

template <class Kernel>
long send_file(int out, int in, off_t* offset, std::size_t count, Kernel kernel) {
    if (is_ours(in)) return splice(in, offset, out, nullptr, count, 0, kernel);
    const auto attempt = [&](socket_entry& ours) { return attempt_send_file(ours, out, in, offset, count); };
    return route(out, {direction::send, count}, attempt, kernel);
}

}  // namespace usersmc::io
