#include "core/socket/af_smc_stream.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {

readiness connection::look(unsigned wanted, std::size_t at_least) noexcept {
    if (const auto seen = inband_.is_active() ? inband_.look(wanted, at_least) : std::nullopt) return *seen;
    if (channel_ || ending_.is_expected()) follow_peer();
    if (ending_.is_active()) return {.ready = ending_.events(shut_send_), .hides_socket = true};
    const bool had_repeats = awaits_repeats();
    const bool is_behind = had_repeats && !finish_consuming();
    if (fingerprint_.may_loop() && phase_ != phase::seeking) fingerprint_.is_quiet(socket_);
    // What made the socket readable may have been an RDMA lane's marker or a splice's repeats, dropped since.
    const auto verified = [&](readiness seen) {
        const bool in_doubt =
            (mode_ == diag::mode::smcr || had_repeats) && (seen.trusted & wanted & events::readable) != 0;
        if (in_doubt && (socket_.events(POLLIN) & POLLIN) == 0) seen.trusted &= ~events::readable;
        if (last_bytes_.available() > 0) seen.ready |= events::readable;
        if (arrived_at_shutdown_) seen.ready |= events::readable | POLLRDHUP | (shut_send_ ? POLLHUP : 0);
        if (is_behind) seen.trusted &= ~events::readable;
        return seen;
    };
    if (!channel_) return verified({.trusted = ~0U, .ask = wanted, .needs_kernel = true});
    if (offer_due_ && (wanted & events::readable) != 0) offer_lane();
    readiness seen{.trusted = events::broken | events::urgent};
    look_receiving(seen, wanted, at_least);
    look_sending(seen, wanted);
    if (!seen.on_lane) seen.needs_kernel = true;
    return verified(seen);
}

void connection::look_receiving(readiness& seen, unsigned wanted, std::size_t at_least) noexcept {
    const channel::receive_view view =
        channel_->is_merely_offered() ? channel::receive_view{} : channel_->look_receiving();
    const bool wants_news = (wanted & events::incoming) != 0;
    seen.ask |= wanted & events::incoming;
    if (view.state == lane_state::open) {
        seen.on_lane = wants_news;
    } else {
        seen.needs_kernel = wants_news;
        seen.trusted |= view.state == lane_state::closed ? events::incoming : POLLRDHUP;
    }
    if (view.state == lane_state::closed) return;
    if ((wanted & events::readable) != 0) seen.ask |= POLLRDHUP;
    seen.arrived = received_ + view.available;
    if (view.available > 0 && view.available >= (at_least != 0 ? at_least : options().low_water)) {
        seen.ready |= events::readable;
        if ((wanted & events::readable) != 0) seen.stamp = view.stamp;
        // Bytes ahead of the lane are counted already. Asking would find news, and so ask again each time.
        seen.ask &= ~events::readable;
    }
    if (view.ended) seen.ready |= events::readable | POLLRDHUP;
    if (view.error != 0) seen.ready |= events::readable | POLLRDHUP | POLLERR | POLLHUP;
}

void connection::look_sending(readiness& seen, unsigned wanted) noexcept {
    const bool wants_room = (wanted & events::writable) != 0;
    if (!wants_room) return;
    channel::send_view view = channel_->look_sending(false);
    const auto is_crowded = [&] { return view.state == lane_state::open && view.unread > view.capacity / 2; };
    if (is_crowded()) view = channel_->look_sending(true);
    if (history_->pace.is_holding_back() && has_offer()) return;
    if (view.state != lane_state::open) {
        seen.needs_kernel = true;
        seen.trusted |= events::writable | POLLWRBAND;
        seen.ask |= wanted & events::writable;
        return;
    }
    seen.on_lane = true;
    if (is_crowded()) {
        watch_for_stall();
    } else {
        seen.ready |= events::writable;
    }
}

unsigned connection::kernel_events(unsigned wanted) noexcept {
    fingerprint_.drop_headers(socket_);
    const unsigned found = socket_.events(wanted);
    // A killed peer's reset may have come since the last look.
    if ((found & POLLERR) == 0 || !masks_ending()) return found;
    return ending_.events(shut_send_) & (wanted | events::broken);
}

unsigned connection::saw(unsigned reported) noexcept {
    if ((reported & POLLERR) != 0 && fingerprint_.has_tagged()) reported &= ~POLLERR | kernel_events(0);
    if (channel_ && (reported & (events::incoming | events::broken)) != 0) follow_socket(reported);
    return reported;
}

void connection::follow_socket(unsigned kernel_events) noexcept {
    channel_->tcp_stirred();
    follow_peer();
    if (!channel_ || ending_.is_expected()) return;
    // Something that our peer did not announce has reached the socket, so the socket must speak again.
    if ((kernel_events & POLLERR) != 0 || ((kernel_events & POLLHUP) != 0 && !shut_send_)) {
        channel_->take_back(diag::take_back_cause::link_lost);
    }
    if (channel_->look_receiving().state == lane_state::open && (socket_.unread() > 0 || socket_.ended()) &&
        channel_->look_receiving().state == lane_state::open) {
        channel_->withdraw();
    }
}

void connection::arm(unsigned wanted, bell_id bell) noexcept {
    if (af_smc_stream* lane = inband_.lane()) lane->arm(wanted);
    if (!channel_) return;
    if ((wanted & events::incoming) != 0) channel_->arm(direction::receive, bell);
    if ((wanted & events::writable) != 0) channel_->arm(direction::send, bell);
}

void connection::disarm(unsigned wanted, bell_id bell) noexcept {
    if (!channel_) return;
    if ((wanted & events::incoming) != 0) channel_->disarm(direction::receive, bell);
    if ((wanted & events::writable) != 0) channel_->disarm(direction::send, bell);
}

}  // namespace usersmc
