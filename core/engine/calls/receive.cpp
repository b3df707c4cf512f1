#include <linux/tcp.h>
#include <cstring>
#include "core/connection/on_tcp.hpp"
#include "core/engine/calls/descriptors.hpp"
#include "core/engine/calls/message_flags.hpp"
#include "core/engine/calls/transfers.hpp"
#include "core/engine/io/at_once.hpp"
#include "core/engine/io/buffers.hpp"
#include "core/engine/io/operation.hpp"
#include "core/engine/io/options.hpp"
#include "core/engine/process/hand_over.hpp"
#include "core/negotiate/control_thread.hpp"
#include "core/transport/af_smc/af_smc_stream.hpp"

namespace usersmc::calls {
namespace {

using io::buffers;
using io::is_ours;
using io::operation;
using io::pass_through;
using io::step;

/// Fills the program's buffers.
class receive_step {
public:
    receive_step(const buffers& into, int flags) noexcept
        // A bad buffer is an error only once there is a byte for it, and the byte stays.
        : faults_{into.has_null && (flags & MSG_TRUNC) == 0},
          peeks_{(flags & MSG_PEEK) != 0 || faults_ || into.size == 0},
          wants_all_{(flags & MSG_WAITALL) != 0},
          size_{into.size},
          cursor_{faults_ || size_ == 0      ? io_cursor::discarding(1)
                  : (flags & MSG_TRUNC) != 0 ? io_cursor::discarding(size_)
                                             : io_cursor{into.parts, size_}} {}

    step operator()(operation& call) {
        if (peeks_) [[unlikely]]
            return peek(call);
        transfer got = call.ours.receive(cursor_, false);
        if (got.result == outcome::use_tcp) {
            if (call.moved == 0 && call.keeps_its_number() && !may_be_stranded(call)) return call.to_kernel();
            got = on_tcp::receive(call.ours, cursor_, false);
        }
        if (!got.has_moved()) return without_bytes(call, got);
        if (got.result == outcome::lane) own_thread.batches.received(got.count, size_);
        call.moved += got.count;
        return is_enough(call) ? call.done() : step{step::kind::again};
    }

private:
    using outcome = transfer::outcome;

    [[nodiscard]] std::size_t target(operation& call) const noexcept {
        return wants_all_ ? size_ : std::min<std::size_t>(size_, call.ours.options().low_water);
    }
    [[nodiscard]] bool is_enough(operation& call) const noexcept {
        return call.moved == size_ || call.moved >= target(call) || !call.may_block();
    }

    /// A receive that the kernel has given a part of its bytes sleeps until SO_RCVLOWAT more have come.
    static bool may_be_stranded(operation& call) noexcept {
        return !call.ours.is_plain() && call.ours.options().low_water > 1 && call.may_block();
    }

    [[gnu::noinline]] step without_bytes(operation& call, const transfer& got) {
        if (got.result == outcome::end) return call.done();
        if (got.result == outcome::failed) return call.fail(static_cast<int>(got.count));
        if (!call.ours.current_stream().needs_polling() || call.may_block() ||
            std::exchange(has_polled_, true))
            return {step::kind::wait};
        call.while_unlocked([] { control_thread::poll_fabrics(false); });
        return {step::kind::again};
    }

    [[gnu::noinline]] step peek(operation& call) {
        socket_entry& ours = call.ours;
        io_cursor attempt = cursor_;
        transfer got = ours.receive(attempt, true);
        if (got.result == outcome::use_tcp) {
            call.moved = 0;
            if (call.keeps_its_number()) return call.to_kernel();
            got = on_tcp::receive(ours, attempt, true);
        }
        if (!got.has_moved()) return without_bytes(call, got);
        if (got.result == outcome::tcp) kernel_pace::stir();
        if (faults_) return call.fail(EFAULT);
        call.moved = std::min(got.count, size_);
        return is_enough(call) ? call.done() : wait_to_peek(call, target(call));
    }

    /// The socket is readable all along, so only an open lane can tell when there is enough.
    static step wait_to_peek(operation& call, std::size_t wanted) {
        socket_entry& ours = call.ours;
        ours.lanes()->notify({notice::kind::needs_at_once, wanted});
        const bool is_on_tcp = ours.lanes()->status(false).receiving.state == lane_state::closed;
        if (is_on_tcp && !ours.fate.is_active() && call.keeps_its_number()) {
            call.moved = 0;
            return call.to_kernel();
        }
        const readiness seen = ours.look(POLLIN | POLLRDHUP, wanted, 0);
        if ((seen.ready & POLLRDHUP) != 0 || (!seen.on_lane && ours.socket.ended())) return call.done();
        return {seen.on_lane ? step::kind::wait : step::kind::wait_for_change, static_cast<long>(wanted)};
    }

    const bool faults_;
    const bool peeks_;
    const bool wants_all_;
    bool has_polled_ = false;
    const std::size_t size_;
    io_cursor cursor_;
};

/// Under the connection's lock, since the fingerprint's header passes through that queue. It never blocks.
long read_error_queue(int fd, kernel_call kernel) {
    return inside([&] {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (!ours) return kernel();
        const std::lock_guard guard{*ours};
        ours->identity.drop_headers(ours->socket);
        return kernel();
    });
}

/// Urgent data is TCP's business, but on a stream to a kernel peer.
std::optional<long> receive_urgent(int fd, io_cursor into, int flags) {
    const entry stay;
    const ref<socket_entry> ours = look_up<socket_entry>(fd);
    if (!ours) return std::nullopt;
    const std::lock_guard guard{*ours};
    auto* lane = ours->as<af_smc_stream>();
    if (lane == nullptr) return std::nullopt;
    const transfer got = lane->rings(true)->receive_urgent(into, (flags & MSG_PEEK) != 0);
    return static_cast<long>(got.count) * (got.result == transfer::outcome::failed ? -1 : 1);
}

[[gnu::noinline]] long receive_in_steps(int fd, const buffers& into, int flags, kernel_call kernel) {
    // Neither this nor MSG_OOB reads any part of the stream.
    if ((flags & MSG_ERRQUEUE) != 0) return read_error_queue(fd, kernel);
    if (into.is_invalid) return kernel();
    if ((flags & MSG_OOB) != 0) {
        const auto got = into.has_null ? std::nullopt : receive_urgent(fd, {into.parts, into.size}, flags);
        return got ? *got : kernel();
    }
    const io::request asked{direction::receive, into.size, flags, into.parts, false};
    const long got = operation::perform(
        fd, asked,
        [&] {
            return receive_step{into, flags};
        },
        kernel);
    if (got > 0) own_thread.sends.received(fd);
    return got;
}

/// Returns 0 if it takes more than a copy.
[[gnu::flatten]] std::size_t receive_at_once(int fd, const iovec* parts, std::size_t count, int flags) {
    own_thread.batches.before_receive(fd);
    return io::at_once::receive(fd, parts, count, flags);
}

long receive(int fd, const iovec* parts, std::size_t count, int flags, kernel_call kernel) {
    if (const std::size_t got = receive_at_once(fd, parts, count, flags)) return static_cast<long>(got);
    return receive_in_steps(fd, {parts, count}, flags, kernel);
}

/// For a call that returns more than bytes: `fill_in()` does that where the kernel has not.
template <class FillIn>
long receive(int fd, const iovec* parts, std::size_t count, int flags, kernel_call kernel, FillIn fill_in) {
    bool is_kernels = false;
    const long got = receive(fd, parts, count, flags, [&] {
        const long result = kernel();
        is_kernels = result >= 0;
        return result;
    });
    if (got >= 0 && !is_kernels) fill_in();
    return got;
}

void fill_in_control(int fd, msghdr& message) {
    const std::size_t room = std::exchange(message.msg_controllen, 0);
    const socket_entry* seen = glimpse<socket_entry>(fd);
    if (seen == nullptr || !seen->reports_unread.load(std::memory_order_relaxed)) return;
    const std::optional<int> unread = inside([&] {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        return ours ? std::optional{io::unread_to_report(*ours)} : std::nullopt;
    });
    if (!unread) return;
    if (message.msg_control == nullptr || room < CMSG_LEN(sizeof(int))) message.msg_flags |= MSG_CTRUNC;
    if (message.msg_control == nullptr || room < sizeof(cmsghdr)) return;
    const cmsghdr head{std::min(room, CMSG_LEN(sizeof(int))), IPPROTO_TCP, TCP_CM_INQ};
    std::memcpy(message.msg_control, &head, sizeof head);
    std::memcpy(static_cast<std::byte*>(message.msg_control) + sizeof head, &*unread,
                head.cmsg_len - sizeof head);
    message.msg_controllen = std::min(room, CMSG_SPACE(sizeof(int)));
}

/// For a message on a descriptor that is not ours. `epoch` is the fork_gate's from before the call.
void follow_passed(int fd, msghdr& message, int flags, std::uint32_t epoch) {
    if (message.msg_controllen == 0 || !called_by_program()) return;
    issued(message);
    inside([&] { hand_over::received(fd, message, (flags & MSG_PEEK) != 0 || epoch != fork_gate::epoch()); });
}

/// Unlike recv, it returns at once when asked for nothing.
long read_with(int flags, int fd, const iovec* parts, std::size_t count, kernel_call kernel) {
    if (!is_ours(fd)) return pass_through(fd, direction::receive, kernel);
    if (const std::size_t got = receive_at_once(fd, parts, count, flags)) return static_cast<long>(got);
    const buffers into{parts, count};
    return into.size == 0 ? kernel() : receive_in_steps(fd, into, flags, kernel);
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
    if (!is_ours(fd)) return pass_through(fd, direction::receive, kernel);
    if (address == nullptr || length == nullptr) return receive(fd, &part, 1, flags, kernel);
    return receive(fd, &part, 1, flags, kernel, [&] { *length = 0; });
}

long receive_message(int fd, msghdr* message, int flags, kernel_call kernel) {
    if (!is_ours(fd) || message == nullptr) {
        const std::uint32_t epoch = fork_gate::settled_epoch();
        const long result = pass_through(fd, direction::receive, kernel);
        if (result >= 0 && message != nullptr) follow_passed(fd, *message, flags, epoch);
        return result;
    }
    return receive(fd, message->msg_iov, message->msg_iovlen, flags, kernel, [&] {
        if (message->msg_name != nullptr) message->msg_namelen = 0;
        message->msg_flags = flags & MSG_CMSG_CLOEXEC;
        fill_in_control(fd, *message);
    });
}

long receive_messages(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout,
                      kernel_call kernel) {
    if (messages == nullptr || (timeout != nullptr && !is_valid_timeout(*timeout))) return kernel();
    if (!is_ours(fd)) {
        const std::uint32_t epoch = fork_gate::settled_epoch();
        const long received = pass_through(fd, direction::receive, kernel);
        for (long i = 0; i < received; ++i) follow_passed(fd, messages[i].msg_hdr, flags, epoch);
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

}  // namespace usersmc::calls
