#include "core/connection/prospects.hpp"
#include "core/engine/calls/message_flags.hpp"
#include "core/engine/calls/transfers.hpp"
#include "core/engine/io/at_once.hpp"
#include "core/engine/io/buffers.hpp"
#include "core/engine/io/sender.hpp"
#include "core/engine/process/hand_over.hpp"
#include "core/transport/af_smc/af_smc_stream.hpp"

namespace usersmc::calls {
namespace {

using io::buffers;
using io::is_ours;
using io::operation;
using io::pass_through;
using io::step;

/// Sends the program's buffers.
class send_step {
public:
    explicit send_step(const buffers& from) noexcept : cursor_{from.parts, from.size} {}

    step operator()(operation& call) {
        if (const std::optional<step> wait = out_.begin(call)) return *wait;
        const transfer put = call.ours.send(cursor_);
        if (put.result == transfer::outcome::lane && cursor_.left() == 0) [[likely]] {
            call.moved += put.count;
            return call.done();
        }
        const std::optional<step> next = out_.follow(call, put, cursor_);
        return next ? *next : call.done();
    }

private:
    io::sender out_;
    io_cursor cursor_;
};

/// Urgent data is TCP's business, but on a stream to a kernel peer.
step send_urgent(operation& call, io_cursor& from) {
    auto* lane = call.ours.as<af_smc_stream>();
    if (lane == nullptr) {
        if (prospects::has_no_way_back(call.ours)) return {step::kind::wait_for_change};
        return call.moved > 0 ? call.done() : step{step::kind::done, -EOPNOTSUPP};
    }
    const transfer put = lane->send_urgent(from);
    if (put.result == transfer::outcome::failed) return call.fail(static_cast<int>(put.count));
    call.moved += put.count;
    return from.left() == 0 ? call.done() : step{step::kind::wait};
}

/// For bad buffers, urgent data, MSG_ZEROCOPY and TCP Fast Open. Returns nothing if the call goes on as any
/// other.
[[gnu::noinline]] std::optional<long> send_unusually(int fd, const buffers& from, const io::request& asked,
                                                     kernel_call kernel) {
    if ((asked.flags & MSG_OOB) != 0) {
        const auto make_step = [&] {
            return [cursor = io_cursor{from.parts, from.size}](operation& call) mutable {
                return send_urgent(call, cursor);
            };
        };
        const long sent = from.has_null ? -EOPNOTSUPP : operation::perform(fd, asked, make_step, kernel);
        if (sent != -EOPNOTSUPP) return sent;
        inside([&] { escape::descriptor(fd, diag::reason::urgent_data, "the program sent MSG_OOB"); });
    }
    // SO_ZEROCOPY alone does nothing, and gRPC sets it on every listener.
    if ((asked.flags & MSG_ZEROCOPY) != 0) keep_on_tcp(fd, "MSG_ZEROCOPY");
    if ((asked.flags & MSG_FASTOPEN) != 0) {
        const entry stay;
        escape::descriptor(fd, diag::reason::option_unsupported, "TCP Fast Open");
        if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
            const std::lock_guard guard{*ours};
            if (ours->is<state::unconnected>()) ours->on(event::began_connecting{});
        }
    }
    if (!from.has_null) return std::nullopt;
    const auto fault = [](operation& call) {
        return call.ours.is_plain() ? call.to_kernel() : call.fail(EFAULT);
    };
    return operation::perform(
        fd, asked, [&] { return fault; }, kernel);
}

bool may_pass_descriptors(const msghdr* message) noexcept {
    return message != nullptr && message->msg_control != nullptr && message->msg_controllen > 0 &&
           called_by_program();
}

/// For a descriptor that is not ours. `call` gives how many of the messages it has sent, or an error.
void around_passing(int fd, std::size_t count, function_ref<const msghdr*(std::size_t)> message,
                    kernel_call call) {
    for (std::size_t i = 0; i < count; ++i) {
        if (may_pass_descriptors(message(i))) inside([&] { hand_over::before_sending(fd, *message(i)); });
    }
    for (auto i = static_cast<std::size_t>(std::max(call(), 0L)); i < count; ++i) {
        if (may_pass_descriptors(message(i))) inside([&] { hand_over::sending_failed(fd, *message(i)); });
    }
}

[[gnu::noinline]] long send_in_steps(int fd, const iovec* parts, std::size_t count, int flags,
                                     kernel_call kernel) {
    if (!is_ours(fd)) return pass_through(fd, direction::send, kernel);
    const buffers from{parts, count};
    if (from.is_invalid) return kernel();
    const io::request asked{direction::send, from.size, flags, parts, (flags & MSG_NOSIGNAL) == 0};
    if (from.has_null || (flags & (MSG_OOB | MSG_ZEROCOPY | MSG_FASTOPEN)) != 0) {
        if (const std::optional<long> result = send_unusually(fd, from, asked, kernel)) return *result;
    }
    return operation::perform(
        fd, asked, [&] { return send_step{from}; }, kernel);
}

}  // namespace

[[gnu::flatten]] long send(int fd, const iovec* parts, std::size_t count, int flags, kernel_call kernel) {
    if (const std::size_t sent = io::at_once::send(fd, parts, count, flags)) return static_cast<long>(sent);
    return send_in_steps(fd, parts, count, flags, kernel);
}

long write_at(int fd, const iovec* parts, std::size_t count, off_t offset, int flags, kernel_call kernel) {
    if (offset != -1) return pass_through(fd, direction::send, kernel);
    return send(fd, parts, count, message_flags(fd, flags), kernel);
}

long send_message(int fd, const msghdr* message, int flags, kernel_call kernel) {
    if (!is_ours(fd) || message == nullptr) {
        long result = 0;
        around_passing(
            fd, 1, [&](std::size_t) { return message; },
            [&] { return (result = pass_through(fd, direction::send, kernel)) < 0 ? 0L : 1L; });
        return result;
    }
    // Those that TCP acts on ask for timestamps, and only the kernel can judge the others.
    if (message->msg_controllen >= sizeof(cmsghdr)) keep_on_tcp(fd, "a control message");
    return send(fd, message->msg_iov, message->msg_iovlen, flags, kernel);
}

long send_messages(int fd, mmsghdr* messages, unsigned count, int flags, kernel_call kernel) {
    const std::span all{messages, messages == nullptr ? 0 : std::min<unsigned>(count, UIO_MAXIOV)};
    if (!is_ours(fd) || all.empty()) {
        long result = 0;
        around_passing(
            fd, all.size(), [&](std::size_t i) { return &all[i].msg_hdr; },
            [&] { return result = pass_through(fd, direction::send, kernel); });
        return result;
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

}  // namespace usersmc::calls
