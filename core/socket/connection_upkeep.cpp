#include "core/socket/connection.hpp"
#include "core/socket/service_queue.hpp"

namespace usersmc {
namespace {

using cause = diag::take_back_cause;
constexpr duration idle_limit = 1s;
constexpr duration idle_check = 500ms;
/// Healthy readers often pause for 2 ms. A program that writes before it reads needs TCP's larger buffers.
constexpr duration stall_limit = 50ms;
constexpr duration mutual_stall_limit = 5ms;

}  // namespace

void connection::request_service() noexcept {
    service_queue::push(*this);
}

void connection::follow_peer() noexcept {
    const channel::peer_state peer = channel_ ? channel_->peer() : channel::peer_state::present;
    if (peer == channel::peer_state::died && !ending_.is_expected()) {
        // Not the acknowledged bytes: a reset takes the place of a delayed acknowledgement.
        const bool resets =
            channel_->peer_would_have_reset() || socket_.total_transmitted() > channel_->peers_tcp_position();
        ending_.expect(resets ? ending::kind::reset : ending::kind::fin);
        // Those who sleep on the lane alone must now watch the socket, which may end only later.
        wake();
    }
    if (ending_.is_expected() && !ending_.is_active() && socket_.ended()) {
        ending_.begin();
        wake();
    }
    if (peer == channel::peer_state::present) return;
    channel_->take_back(cause::peer_gone);
    channel_->withdraw();
    if (channel_->look_receiving().state == lane_state::closed) leave_group(false);
}

instant connection::serve(instant now) noexcept {
    // With a kernel peer there is no TCP to go back to, so a cut path stops nothing.
    if (inband_.lane() != nullptr && !path_.check(socket_, now)) socket_.probe_again();
    if (!channel_) return inband_.serve(now);
    channel_->serve();
    follow_peer();
    if (!channel_) return never;
    if (std::exchange(offer_on_service_, false)) {
        offer_lane();
        offer_on_service_ = false;
    }
    if (pinned_for_ != diag::reason::none && channel_->settle()) {
        leave_group(false);
        return never;
    }
    if (arrived_at_shutdown_) channel_->arm(direction::receive, control_bell);
    finish_shutdown();
    const instant hold_back_check = check_hold_back(now);
    if (!channel_) return never;
    const instant stall_check = channel_->has_tail() ? never : check_stall(now);
    const instant idleness_check = channel_->has_tail() ? now + idle_check : check_idleness(now);
    return std::min({hold_back_check, stall_check, idleness_check, check_tail(now)});
}

/// The kernel tells nobody when `tcp_mem` has room again.
instant connection::check_tail(instant now) noexcept {
    if (!channel_ || !channel_->has_tail()) return never;
    channel_->start_take_back(cause::stalled);
    const duration stood = history_->stall.age(socket_.total_acknowledged(), now);
    return now + std::clamp<duration>(stood / 4, 1ms, stall_limit);
}

instant connection::check_hold_back(instant now) noexcept {
    if (!history_->pace.is_holding_back() || open_sending() || !channel_) return never;
    const instant next =
        has_offer() ? history_->pace.keep_holding_back(channel_->peers_tcp_position() - socket_.unsent(), now)
                    : never;
    if (next != never) return next;
    history_->pace.release();
    wake();
    return never;
}

instant connection::check_stall(instant now) noexcept {
    if (!stalled_) return never;
    const channel::send_view view = channel_->look_sending(true);
    // The watch lasts while the reader moves, so a stream that keeps filling its ring asks for it only once.
    const duration stood = history_->stall.age(
        moved_on_lane(direction::send) - view.unread + channel_->peers_tcp_position(), now);
    const bool is_crowded = view.state == lane_state::open && view.unread > view.capacity / 2;
    const bool is_mutual = is_crowded && channel_->look_receiving().available > view.capacity / 2;
    const duration limit = is_mutual ? mutual_stall_limit : stall_limit;
    if (stood < limit) return now + std::min(limit - stood, stall_limit / 2);
    stalled_ = false;
    if (!is_crowded) return never;
    const std::uint64_t read = moved_on_lane(direction::send) - history_->on_earlier_lanes - view.unread;
    history_->pace.stalled(limit, is_mutual, read > 2 * view.capacity, now);
    channel_->start_take_back(cause::stalled);
    return never;
}

bool connection::has_outlived_first_offer(instant now) const noexcept {
    return channel_ && now - history_->joined_at > idle_limit && may_use_lanes() &&
           channel_->obstacle() == diag::reason::none;
}

void connection::check_sending_lane(instant now) noexcept {
    if (sent_round_lane() || !path_.check(socket_, now)) channel_->take_back(cause::link_lost);
}

duration connection::lane_silence(direction which, instant now) noexcept {
    std::uint64_t count = moved_on_lane(which);
    if (which == direction::receive && channel_) {
        const channel::receive_view view = channel_->look_receiving();
        if (view.state == lane_state::open) count += view.available;
    }
    if (af_smc_stream* lane = inband_.lane())
        count = which == direction::send ? lane->stream()->mine().produced : lane->stream()->arrived();
    const duration age = last_on_lane_[static_cast<std::size_t>(which)].age(count, now);
    return count == 0 ? duration::max() : age;
}

instant connection::check_idleness(instant now) noexcept {
    if (now < history_->next_idle_check && history_->next_idle_check != never)
        return history_->next_idle_check;
    if (history_->next_idle_check != never) saw(socket_.events(events::incoming));
    history_->next_idle_check = never;
    if (!channel_) return never;
    const channel::send_view sending = channel_->look_sending(true);
    if (sending.state != lane_state::open || channel_->has_tail()) {
        history_->idle_send = {};
    } else if (history_->idle_send.age(2 * moved_on_lane(direction::send) - sending.unread, now) >=
               idle_limit) {
        channel_->start_take_back(cause::idle);
    } else {
        check_sending_lane(now);
    }
    lane_silence(direction::send, now);
    lane_silence(direction::receive, now);
    const channel::receive_view receiving = channel_->look_receiving();
    if (receiving.state == lane_state::closed) {
        history_->idle_receive = {};
    } else if (history_->idle_receive.age(2 * received_ + receiving.available, now) >= idle_limit) {
        channel_->withdraw();
        wake();
    }
    if (sending.state != lane_state::open && receiving.state == lane_state::closed) return never;
    // On a common grid, so that many connections cost one wake-up.
    history_->next_idle_check = instant{(now.time_since_epoch() / idle_check + 1) * idle_check};
    return history_->next_idle_check;
}

void connection::abandon_lanes() noexcept {
    inband_.abandon();
    leave_lanes(cause::link_lost);
    if (channel_) leave_group(false);
}

}  // namespace usersmc
