#include "core/engine/io/sender.hpp"

#include "core/config/settings.hpp"
#include "core/connection/on_tcp.hpp"
#include "core/connection/prospects.hpp"
#include "core/engine/io/buffers.hpp"
#include "core/negotiate/discovery.hpp"

namespace usersmc::io {
namespace {

/// No lane can open before the programs have sent bytes on TCP, from which the ends prove their connection.
bool needs_bytes_first(socket_entry& ours) noexcept {
    return ours.is<state::seeking>() && (ours.identity.wants_header() || ours.identity.peer_needs_bytes);
}

bool may_tag(socket_entry& ours) noexcept {
    return on_tcp::wants_tagged_send(ours) && ours.pollers.are_absent();
}

}  // namespace

std::optional<step> sender::wait_to_begin(operation& call) {
    socket_entry& ours = call.ours;
    if (!ours.has_sent && ours.is_connected()) {
        if (const std::optional<step> wait = wait_for_first_lane(call)) return wait;
        // Such a send has not waited, and leaves that to the next.
        ours.has_sent = !needs_bytes_first(ours);
    }
    // TCP's buffer is seldom full, so programs get away with sending whole messages from several threads.
    if (ours.mid_message && call.may_block()) return step{step::kind::wait_for_turn};
    return std::nullopt;
}

/// The only place where a send waits for a lane rather than going on TCP: under SMC_STRICT, and under
/// SMC_SWITCH=early if it blocks.
std::optional<step> sender::wait_for_first_lane(operation& call) {
    const config::settings& settings = config::current();
    socket_entry& ours = call.ours;
    if (!settings.strict && (settings.switching != config::switch_policy::early || !call.may_block()))
        return std::nullopt;
    const bool is_negotiating = ours.is<state::seeking>() || ours.is<state::in_clc>();
    if (std::exchange(has_waited_, true) && !is_negotiating) call.check_upgrade();
    if (!prospects::hopes_for_lane(ours) || needs_bytes_first(ours)) return std::nullopt;
    ours.lanes()->notify({notice::kind::wants_lane});
    const stream_status lanes = ours.lanes()->status(false);
    if (lanes.sending.state == lane_state::open || lanes.has_missed_offer) return std::nullopt;
    const duration limit = settings.strict ? discovery::strict_wait : discovery::early_wait;
    const instant now = clock_now();
    if (ours.first_send_deadline == never) ours.first_send_deadline = now + limit;
    if (now >= ours.first_send_deadline) {
        if (settings.strict)
            ours.on(event::declined{prospects::hindrance(ours), "no lane opened within 5 s"});
        return std::nullopt;
    }
    // Nothing tells of an acknowledgement, an RDMA offer or another holder's death.
    const bool will_be_told = ours.is<state::seeking>() || ours.is<state::in_clc>() ||
                              (ours.may_use_lanes() && ours.current_stream().hints != nullptr &&
                               lanes.sending.state == lane_state::closed);
    const duration waited = limit - (ours.first_send_deadline - now);
    const instant next_look = now + (will_be_told ? 250ms : std::clamp<duration>(waited / 8, 20us, 5ms));
    return step{step::kind::wait_for_lane,
                std::min(next_look, ours.first_send_deadline).time_since_epoch().count()};
}

/// A long blocking call could not switch to a lane on its way if the kernel had it.
bool sender::may_leave_to_kernel(operation& call, std::size_t size) noexcept {
    constexpr std::size_t long_call = std::size_t{1} << 20;
    is_long_ = is_long_ || (size >= long_call && !call.ours.is_plain() && call.may_block());
    return call.moved == 0 && !is_long_ && call.keeps_its_number();
}

step sender::leave_lane_for_kernel(operation& call, int error) noexcept {
    if (prospects::is_in_band(call.ours)) return call.fail(error);
    call.ours.lanes()->leave(diag::take_back_cause::escape, false);
    if (call.ours.lanes()->status(false).sending.tail == 0) return call.to_kernel();
    call.ours.refuse_send();
    return {step::kind::wait};
}

std::optional<step> sender::follow(operation& call, transfer put, io_cursor& from) {
    using outcome = transfer::outcome;
    socket_entry& ours = call.ours;
    if (put.result == outcome::use_tcp && from.left() > 0 && may_tag(ours)) {
        put = on_tcp::send_tagged(ours, from);
        if (put.result == outcome::tcp) own_thread.sends.used_kernel(ours.socket.fd());
    }
    if (put.result == outcome::use_tcp) {
        if (may_leave_to_kernel(call, from.left())) return call.to_kernel();
        call.give_up_turn();
        put = on_tcp::send(ours, from);
        own_thread.sends.used_kernel(ours.socket.fd());
    }
    if (put.result == outcome::failed) {
        const auto error = static_cast<int>(put.count);
        const bool is_masked = !ours.fate.is_active() && on_tcp::masks_ending(ours);
        return is_masked ? step{step::kind::again} : call.fail(error);
    }
    if (put.result != outcome::would_block) call.moved += put.count;
    if (from.left() == 0) return std::nullopt;
    // A lane may have closed under the call, and the socket have room.
    const bool is_full = put.result == outcome::would_block;
    if (put.result == outcome::lane && !ours.mid_message && call.may_block()) call.take_turn();
    return step{is_full ? step::kind::wait : step::kind::again};
}

std::optional<step> sender::find_room(operation& call, std::size_t& room, std::size_t size,
                                      std::size_t unit) {
    using outcome = transfer::outcome;
    socket_entry& ours = call.ours;
    const transfer space = ours.lanes()->room(std::min(size, max_transfer), unit);
    if (space.result == outcome::failed) return call.fail(static_cast<int>(space.count));
    if (space.result == outcome::would_block) return step{step::kind::wait};
    // A socket that has ended in our way answers through a send.
    room = space.result == outcome::lane ? space.count : ours.fate.is_active() ? 1 : 0;
    if (room == 0 && may_leave_to_kernel(call, size) && !(may_tag(ours) && ours.socket.unsent() == 0))
        return call.to_kernel();
    return std::nullopt;
}

}  // namespace usersmc::io
