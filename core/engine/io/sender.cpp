#include "core/engine/io/sender.hpp"

#include <linux/futex.h>

#include "core/engine/io/batching.hpp"
#include "core/engine/io/buffers.hpp"
#include "core/engine/io/lane_wait.hpp"
#include "core/engine/io/send_order.hpp"
#include "core/engine/io/transfers.hpp"
#include "core/engine/io/urgent.hpp"
#include "core/engine/process/escape.hpp"

namespace usersmc::io {

using outcome = transfer::outcome;

std::optional<verdict> sender::begin() {
    own_thread.batches.sent();
    if (!ours_.has_sent && ours_.stage() >= connection::phase::dormant) {
        if (!wait_before_first_send(call_, ours_)) return verdict{verdict::step::restart};
        // Such a send has not waited, and leaves that to the next.
        ours_.has_sent = !needs_bytes_first(ours_);
    }
    // TCP's buffer is seldom full, so programs get away with sending whole messages from several threads.
    while (ours_.mid_message && call_.may_block()) {
        if (const std::optional<verdict> result = call_.wait_on(ours_.turn, ours_.turn |= 1)) return result;
    }
    own_thread.sends.before_send(ours_);
    return std::nullopt;
}

/// A long blocking call could not switch to a lane on its way if the kernel had it.
bool sender::may_leave_to_kernel(std::size_t size) noexcept {
    constexpr std::size_t long_call = std::size_t{1} << 20;
    is_long_ = is_long_ || (size >= long_call && !ours_.is_plain() && call_.may_block());
    return call_.moved == 0 && !is_long_ && call_.keeps_its_number();
}

void sender::end_turn() noexcept {
    if (!std::exchange(owns_turn_, false)) return;
    ours_.mid_message = false;
    if (ours_.turn % 2 == 0) return;
    ++ours_.turn;
    sys::call(SYS_futex, &ours_.turn, FUTEX_WAKE, INT_MAX);
}

bool sender::may_tag() noexcept {
    return ours_.wants_tagged_send() && ours_.pollers.are_absent();
}

verdict sender::leave_lane_for_kernel(int error) noexcept {
    if (ours_.inband().is_active()) return call_.fail(error);
    ours_.close_sending(diag::take_back_cause::escape);
    return call_.hand_to_kernel();
}

std::optional<verdict> sender::send(io_cursor& from) {
    for (;;) {
        transfer put = ours_.send(from);
        if (put.result == outcome::use_tcp && from.left() > 0 && may_tag()) {
            put = ours_.send_tagged(from);
            if (put.result == outcome::tcp) own_thread.sends.used_kernel(ours_.socket().fd());
        }
        if (put.result == outcome::use_tcp) {
            if (may_leave_to_kernel(from.left())) return call_.hand_to_kernel();
            end_turn();
            put = ours_.send_on_tcp(from);
            own_thread.sends.used_kernel(ours_.socket().fd());
        }
        if (put.result == outcome::failed) return call_.fail(static_cast<int>(put.count));
        if (put.result != outcome::would_block) call_.moved += put.count;
        if (from.left() == 0) return std::nullopt;
        if (put.result == outcome::tcp) continue;
        if (put.result == outcome::lane && !ours_.mid_message && call_.may_block())
            owns_turn_ = ours_.mid_message = true;
        if (const std::optional<verdict> result = call_.wait()) return result;
    }
}

std::optional<verdict> sender::wait_for_room(std::size_t& room, std::size_t size, std::size_t unit) {
    for (;;) {
        const transfer space = ours_.room_to_send(std::min(size, max_transfer), unit);
        if (space.result == outcome::lane) {
            room = space.count;
            return std::nullopt;
        }
        if (space.result == outcome::use_tcp) {
            if (may_leave_to_kernel(size) && !(may_tag() && ours_.socket().unsent() == 0))
                return call_.hand_to_kernel();
            room = 0;
            return std::nullopt;
        }
        if (const std::optional<verdict> result = call_.wait()) return result;
    }
}

verdict attempt_send(socket_entry& ours, int fd, const buffers& from, int flags) {
    if ((flags & MSG_OOB) != 0) {
        if (const auto sent =
                from.has_null ? std::nullopt : send_urgent(ours, fd, {from.parts, from.size}, flags))
            return *sent;
        escape::socket(ours, diag::reason::urgent_data, "the program sent MSG_OOB");
    }
    if ((flags & MSG_FASTOPEN) != 0) {
        escape::socket(ours, diag::reason::option_unsupported, "TCP Fast Open");
        const std::lock_guard guard{ours};
        if (ours.stage() == connection::phase::unconnected) ours.start_connecting();
    }
    sender out{ours, fd, flags};
    if (from.has_null) return ours.is_plain() ? out.call().hand_to_kernel() : out.call().fail(EFAULT);
    if (const std::optional<verdict> result = out.begin()) return *result;
    io_cursor cursor{from.parts, from.size};
    const std::optional<verdict> result = out.send(cursor);
    return result ? *result : out.call().done();
}

}  // namespace usersmc::io
