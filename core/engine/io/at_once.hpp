#pragma once
#include <climits>

#include "core/engine/entry.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/waiter.hpp"

/// Most transfers are of one short buffer, on a lane that can take or give it now. Those are tried here, in
/// half the time of an `operation`. A try is all or nothing, and after nothing the operation decides.
namespace usersmc::io::at_once {

/// `attempt(socket)` gives the count.
template <class Attempt>
[[gnu::always_inline]] inline std::size_t with_socket(int fd, Attempt attempt) {
    const socket_entry* seen = glimpse<socket_entry>(fd);
    if (seen == nullptr || !seen->is_involved() || !called_by_program()) return 0;
    front_end::test_cancellation();
    const entry stay;
    socket_entry* ours = try_lock_at<socket_entry>(fd);
    if (ours == nullptr) return 0;
    const bool is_routine = !ours->upgrade.is_check_due() && !ours->expects_marker && !ours->kept_open;
    const std::size_t count = is_routine ? attempt(*ours) : 0;
    note_wake(*ours);
    ours->unlock();
    return count;
}

[[gnu::always_inline]] inline bool is_plain(const iovec* parts, std::size_t count, int flags) noexcept {
    constexpr int understood = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE | MSG_WAITALL | MSG_CMSG_CLOEXEC;
    return count == 1 && parts != nullptr && parts->iov_base != nullptr && parts->iov_len > 0 &&
           parts->iov_len <= SSIZE_MAX && (flags & ~understood) == 0;
}

[[gnu::always_inline]] inline std::size_t send(int fd, const iovec* parts, std::size_t count, int flags) {
    return with_socket(fd, [&](socket_entry& ours) -> std::size_t {
        if (!is_plain(parts, count, flags) || !ours.has_sent || ours.mid_message) return 0;
        own_thread.batches.sent();
        own_thread.sends.before_send(ours);
        const std::span bytes{static_cast<const std::byte*>(parts->iov_base), parts->iov_len};
        return ours.current_stream().send_at_once(bytes) ? bytes.size() : 0;
    });
}

[[gnu::always_inline]] inline std::size_t receive(int fd, const iovec* parts, std::size_t count, int flags) {
    return with_socket(fd, [&](socket_entry& ours) -> std::size_t {
        if (!is_plain(parts, count, flags)) return 0;
        const std::span room{static_cast<std::byte*>(parts->iov_base), parts->iov_len};
        const wait_options& options = ours.options();
        const std::size_t least =
            (flags & MSG_WAITALL) != 0 ? room.size() : std::min<std::size_t>(room.size(), options.low_water);
        stream& lanes = ours.current_stream();
        std::size_t got = lanes.receive_at_once(room, least);
        const bool may_block = !options.non_blocking && (flags & MSG_DONTWAIT) == 0;
        if (got == 0 && may_block && own_thread.batches.has_just_sent() && waiter::watch_briefly(ours))
            got = lanes.receive_at_once(room, least);
        if (got == 0) return 0;
        if (got < room.size()) ++ours.incoming.refusals;
        own_thread.batches.received(got, room.size());
        own_thread.sends.received(fd);
        return got;
    });
}

}  // namespace usersmc::io::at_once
