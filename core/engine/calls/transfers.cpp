#include "core/engine/calls/transfers.hpp"

#include <fcntl.h>

#include "core/engine/calls/descriptors.hpp"
#include "core/engine/io/fast_path.hpp"
#include "core/engine/io/splice.hpp"
#include "core/engine/io/transfers.hpp"
#include "core/engine/io/urgent.hpp"
#include "core/engine/process/escape.hpp"

namespace usersmc::calls {
namespace {

using io::buffers;
using io::is_ours;
using io::pass_through;
using io::verdict;

/// Under the connection's lock, since the fingerprint's header passes through that queue. It never blocks.
long read_error_queue(int fd, kernel_call kernel) {
    return inside([&] {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (!ours) return kernel();
        const std::lock_guard guard{*ours};
        ours->identity().drop_headers(ours->socket());
        return kernel();
    });
}

/// `on_lane()` fills in what the call returns besides bytes.
template <class OnLane>
long receive(int fd, const iovec* parts, std::size_t count, int flags, kernel_call kernel, OnLane on_lane) {
    if (!is_ours(fd)) return pass_through(fd, direction::receive, kernel);
    // Neither this nor MSG_OOB reads any part of the stream.
    if ((flags & MSG_ERRQUEUE) != 0) return read_error_queue(fd, kernel);
    const buffers into{parts, count};
    if (into.is_invalid) return kernel();
    if ((flags & MSG_OOB) != 0) {
        const auto got = into.has_null ? std::nullopt : io::receive_urgent(fd, {parts, into.size}, flags);
        if (got) on_lane();
        return got ? *got : kernel();
    }
    const auto attempt = [&](socket_entry& ours) {
        const long fast = io::receive_fast(ours, into, flags);
        const verdict result =
            fast > 0 ? verdict{verdict::step::done, fast} : io::attempt_receive(ours, fd, into, flags);
        if (result.next == verdict::step::done && result.value >= 0) on_lane();
        return result;
    };
    const long got =
        io::route(fd, {direction::receive, into.size, flags | MSG_NOSIGNAL, parts}, attempt, kernel);
    if (got > 0) own_thread.sends.received(fd);
    return got;
}

/// Unlike recv, it returns at once when asked for nothing.
long read_with(int flags, int fd, const iovec* parts, std::size_t count, kernel_call kernel) {
    if (is_ours(fd) && buffers{parts, count}.size == 0) return kernel();
    return receive(fd, parts, count, flags, kernel, [] {});
}

void keep_on_tcp(int fd, std::string_view detail) {
    inside([&] { escape::descriptor(fd, diag::reason::socket_option, detail); });
}

/// The flags of preadv2 or pwritev2 as a socket call's. Only the kernel can judge one that we do not know.
int message_flags(int fd, int flags) {
    constexpr int known = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND;
    if ((flags & ~known) != 0 && is_ours(fd)) keep_on_tcp(fd, "a flag of preadv2 or pwritev2");
    return (flags & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0;
}

void follow_rights(const msghdr* message) {
    if (message != nullptr && message->msg_control != nullptr && message->msg_controllen > 0 &&
        called_by_program())
        inside([&] { escape::rights(*message); });
}

/// One message of a batch, as the kernel's call.
long one_message(long number, int fd, const msghdr& message, int flags) {
    return front_end::sleep(number, fd, sys::word(&message), flags, 0, 0, 0);
}

}  // namespace

long read(int fd, const iovec* parts, std::size_t count, kernel_call kernel) {
    return read_with(0, fd, parts, count, kernel);
}

long read_at(int fd, const iovec* parts, std::size_t count, off_t offset, int flags, kernel_call kernel) {
    if (offset != -1) return pass_through(fd, direction::receive, kernel);
    return read_with(message_flags(fd, flags), fd, parts, count, kernel);
}

long receive_from(int fd, void* buffer, std::size_t size, int flags, const sockaddr* address,
                  socklen_t* length, kernel_call kernel) {
    const iovec part{buffer, std::min<std::size_t>(size, INT_MAX)};
    return receive(fd, &part, 1, flags, kernel, [&] {
        if (address != nullptr && length != nullptr) *length = 0;
    });
}

long receive_message(int fd, msghdr* message, int flags, kernel_call kernel) {
    if (!is_ours(fd) || message == nullptr) {
        const long result = pass_through(fd, direction::receive, kernel);
        if (result >= 0 && message != nullptr) issued(*message);
        return result;
    }
    return receive(fd, message->msg_iov, message->msg_iovlen, flags, kernel, [&] {
        if (message->msg_name != nullptr) message->msg_namelen = 0;
        message->msg_controllen = 0;
        message->msg_flags = flags & MSG_CMSG_CLOEXEC;
    });
}

long receive_messages(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout,
                      kernel_call kernel) {
    if (messages == nullptr || (timeout != nullptr && !is_valid_timeout(*timeout))) return kernel();
    if (!is_ours(fd)) {
        const long received = pass_through(fd, direction::receive, kernel);
        for (long i = 0; i < received; ++i) issued(messages[i].msg_hdr);
        return received;
    }
    const instant deadline = timeout == nullptr ? never : deadline_after(*timeout);
    unsigned done = 0;
    while (done < std::min<unsigned>(count, UIO_MAXIOV)) {
        const int hurry = done > 0 && (flags & MSG_WAITFORONE) != 0 ? MSG_DONTWAIT : 0;
        const int each_flags = (flags & ~MSG_WAITFORONE) | hurry;
        msghdr& message = messages[done].msg_hdr;
        const long size = receive_message(fd, &message, each_flags,
                                          [&] { return one_message(SYS_recvmsg, fd, message, each_flags); });
        if (size < 0 && done == 0) return size;
        if (size < 0) {
            io::keep_error_for_next_call(fd, static_cast<int>(-size));
            break;
        }
        messages[done++].msg_len = static_cast<unsigned>(size);
        if (timeout == nullptr) continue;
        // As in the kernel, the time is checked only between messages.
        const instant now = clock_now();
        *timeout = to_timespec(deadline - now);
        if (now >= deadline) break;
    }
    return done;
}

long send(int fd, const iovec* parts, std::size_t count, int flags, kernel_call kernel) {
    if (!is_ours(fd)) return pass_through(fd, direction::send, kernel);
    const buffers from{parts, count};
    if (from.is_invalid) return kernel();
    const auto attempt = [&](socket_entry& ours) {
        if (!io::send_fast(ours, from, flags)) return io::attempt_send(ours, fd, from, flags);
        return verdict{verdict::step::done, static_cast<long>(from.size)};
    };
    return io::route(fd, {direction::send, from.size, flags, parts}, attempt, kernel);
}

long write_at(int fd, const iovec* parts, std::size_t count, off_t offset, int flags, kernel_call kernel) {
    if (offset != -1) return pass_through(fd, direction::send, kernel);
    return send(fd, parts, count, message_flags(fd, flags), kernel);
}

long send_message(int fd, const msghdr* message, int flags, kernel_call kernel) {
    if (!is_ours(fd) || message == nullptr) {
        follow_rights(message);
        return pass_through(fd, direction::send, kernel);
    }
    // Those that TCP acts on ask for timestamps, and only the kernel can judge the others.
    if (message->msg_controllen >= sizeof(cmsghdr)) keep_on_tcp(fd, "a control message");
    return send(fd, message->msg_iov, message->msg_iovlen, flags, kernel);
}

long send_messages(int fd, mmsghdr* messages, unsigned count, int flags, kernel_call kernel) {
    const std::span all{messages, messages == nullptr ? 0 : std::min<unsigned>(count, UIO_MAXIOV)};
    if (!is_ours(fd) || all.empty()) {
        for (const mmsghdr& each : all) follow_rights(&each.msg_hdr);
        return pass_through(fd, direction::send, kernel);
    }
    long done = 0;
    for (mmsghdr& each : all) {
        const long size = send_message(fd, &each.msg_hdr, flags,
                                       [&] { return one_message(SYS_sendmsg, fd, each.msg_hdr, flags); });
        if (size < 0) return done == 0 ? size : done;
        each.msg_len = static_cast<unsigned>(size);
        ++done;
        if (each.msg_len < buffers{each.msg_hdr.msg_iov, each.msg_hdr.msg_iovlen}.size) break;
    }
    return done;
}

long splice(int in, const void* in_offset, int out, const void* out_offset, std::size_t count, unsigned flags,
            kernel_call kernel) {
    constexpr unsigned known = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;
    // Neither a pipe nor a socket takes an offset.
    if (in_offset != nullptr || out_offset != nullptr || count == 0 || (flags & ~known) != 0)
        return pass_through(out, direction::send, kernel);
    if (is_ours(in)) {
        const auto attempt = [&](socket_entry& ours) {
            return io::attempt_splice_to_pipe(ours, in, out, count, flags);
        };
        const long result = io::route(in, {direction::receive, count}, attempt, kernel);
        kernel_pace::stir();
        return result;
    }
    const auto attempt = [&](socket_entry& ours) {
        return io::attempt_splice_from_pipe(ours, out, in, count, flags);
    };
    return io::route(out, {direction::send, count}, attempt, kernel);
}

long send_file(int out, int in, off_t* offset, std::size_t count, kernel_call kernel) {
    if (is_ours(in)) return splice(in, offset, out, nullptr, count, 0, kernel);
    const auto attempt = [&](socket_entry& ours) {
        return io::attempt_send_file(ours, out, in, offset, count);
    };
    return io::route(out, {direction::send, count}, attempt, kernel);
}

}  // namespace usersmc::calls
