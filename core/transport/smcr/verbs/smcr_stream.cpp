#include "core/transport/smcr/verbs/smcr_stream.hpp"

namespace usersmc::verbs {
namespace {

/// Giving up costs a reset, and a lost link takes a second to notice.
constexpr duration settling_limit = 3s;
constexpr duration closing_limit = 200ms;

}  // namespace

transfer smcr_stream::send(io_cursor& from) noexcept {
    if (!lanes_.is_sending() || end_.fate.is_active() || from.left() == 0) {
        if (const std::optional<transfer> answer = before_send(from.left())) return *answer;
    }
    const io_cursor start = from;
    const transfer put = lanes_.send(from);
    return after_send(put, start, from.left() == 0);
}

transfer smcr_stream::receive(io_cursor& into, bool peek) noexcept {
    before_receive();
    const io_cursor start = into;
    const transfer got = after_receive(lanes_.receive(into, peek), start, peek);
    if (!got.has_moved()) follow_peer();
    return got;
}

void smcr_stream::arm(unsigned wanted, bell_id /*bell*/, bool is_on) noexcept {
    if (is_on && (wanted & events::incoming) != 0) lanes_.arm(direction::receive);
    if (is_on && (wanted & events::writable) != 0) lanes_.arm(direction::send);
}

bool smcr_stream::follow_peer() noexcept {
    if (!is_over && lanes_.is_spent()) {
        if (lanes_.has_lost_link()) obstacle_ = diag::reason::no_active_link;
        finish(false);
    }
    return !is_over;
}

bool smcr_stream::accept_offer(std::size_t unsent) noexcept {
    if (unsent > 0) lanes_.ask_for_acknowledgement();
    return unsent == 0 && lanes_.open_sending();
}

bool smcr_stream::offer() noexcept {
    end_.drops_bytes = true;
    return lanes_.offer();
}

void smcr_stream::detach(bool closing) noexcept {
    lanes_.detach(closing);
    end_.expects_marker = false;
}

void smcr_stream::notify(notice news) noexcept {
    if (news.what == notice::kind::inherited) {
        is_over = true;
    } else if (news.what == notice::kind::control_plane_ends) {
        leave(diag::take_back_cause::link_lost, true);
        if (!is_over) finish(false);
    } else {
        if (news.what == notice::kind::socket_event && news.value != 0) lanes_.tcp_stirred();
        switching_stream::notify(news);
    }
}

bool smcr_stream::is_settled() noexcept {
    if (!lanes_.settle()) return false;
    end_.expects_marker = false;
    if (end_.pinned_for != diag::reason::none) finish(false);
    return true;
}

std::optional<instant> smcr_stream::settle(purpose why, instant began) noexcept {
    if (why == purpose::close) return settle_for_close(began);
    const bool is_pinned = end_.pinned_for != diag::reason::none;
    if (is_settled() || (end_.expects_marker && !is_pinned)) return std::nullopt;
    if (clock_now() < began + settling_limit) return began + settling_limit;
    end_.expects_marker = true;
    if (is_pinned) finish(false);
    return std::nullopt;
}

std::optional<instant> smcr_stream::settle_for_close(instant began) noexcept {
    if (lanes_.look_receiving().available > 0) return std::nullopt;
    if (!std::exchange(end_.incoming.is_shut_down, true) || lanes_.is_sending()) {
        leave(diag::take_back_cause::close, true);
    }
    if (!is_over) lanes_.withdraw();
    if (is_over || lanes_.ready_to_close() || clock_now() >= began + closing_limit) return std::nullopt;
    return began + closing_limit;
}

instant smcr_stream::serve(instant now) noexcept {
    if (is_over) return never;
    lanes_.serve();
    if (end_.pinned_for != diag::reason::none && follow_peer()) is_settled();
    return switching_stream::serve(now);
}

}  // namespace usersmc::verbs
