#pragma once
#include <climits>
#include <span>

#include "preload/io/route.hpp"
#include "preload/io/send_order.hpp"
#include "preload/io/steady.hpp"
#include "preload/io/urgent.hpp"

/// Receiving into, and sending from, the program's buffers.
namespace usersmc::io {

verdict attempt_receive(socket_entry& ours, int fd, const buffers& into, int flags);
verdict attempt_send(socket_entry& ours, int fd, const buffers& from, int flags);

/// Under the connection's lock, since the fingerprint's header passes through that queue. It never blocks.
template <class Kernel>
long read_error_queue(int fd, Kernel kernel) {
    return to_libc(inside([&] {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (!ours) return from_libc(kernel());
        const std::lock_guard guard{*ours};
        ours->identity().drop_headers(ours->socket());
        return from_libc(kernel());
    }));
}

/// `kernel()` is the program's call, as libc's. `on_lane()` fills in what the call returns besides bytes.
template <class Kernel, class OnLane>
long receive(int fd, const iovec* parts, std::size_t count, int flags, Kernel kernel, OnLane on_lane) {
    if ((flags & MSG_OOB) != 0) {
        const buffers into{parts, count};
        const bool is_sound = !into.is_invalid && !into.has_null;
        if (const auto got = is_sound ? receive_urgent(fd, {parts, into.size}, flags) : std::nullopt) {
            on_lane();
            return to_libc(*got);
        }
    }
    // These two read no part of the stream.
    if ((flags & MSG_ERRQUEUE) != 0 && is_ours(fd)) return read_error_queue(fd, kernel);
    if (!is_ours(fd) || (flags & MSG_OOB) != 0) return pass_through(fd, direction::receive, kernel);
    const buffers into{parts, count};
    if (into.is_invalid) return kernel();
    const auto attempt = [&](socket_entry& ours) {
        const long steady = receive_steadily(ours, into, flags);
        const verdict result =
            steady > 0 ? verdict{verdict::step::done, steady} : attempt_receive(ours, fd, into, flags);
        if (result.next == verdict::step::done && result.value >= 0) on_lane();
        return result;
    };
    const long got = route(fd, {direction::receive, into.size, flags | MSG_NOSIGNAL, parts}, attempt, kernel);
    if (got > 0) this_thread_sends.received(fd);
    return got;
}

/// read and readv, which unlike recv return at once when asked for nothing.
template <class Kernel>
long read(int fd, const iovec* parts, std::size_t count, int flags, Kernel kernel) {
    if (is_ours(fd) && buffers{parts, count}.size == 0) return kernel();
    return receive(fd, parts, count, flags, kernel, [] {});
}

template <class Kernel>
long send(int fd, const iovec* parts, std::size_t count, int flags, Kernel kernel) {
    if (!is_ours(fd)) return pass_through(fd, direction::send, kernel);
    const buffers from{parts, count};
    if (from.is_invalid) return kernel();
    const auto attempt = [&](socket_entry& ours) {
        if (!send_steadily(ours, from, flags)) return attempt_send(ours, fd, from, flags);
        return verdict{verdict::step::done, static_cast<long>(from.size)};
    };
    return route(fd, {direction::send, from.size, flags, parts}, attempt, kernel);
}

}  // namespace usersmc::io
