#include "core/transport/smcr/verbs/smcr_stream.hpp"

namespace usersmc::verbs {
namespace {

/// Giving up costs a reset, and a lost link takes a second to notice.
constexpr duration settling_limit = 3s;
constexpr duration closing_limit = 200ms;
/// A grown ring pins much, so it is given up once no lane has used it for this long.
constexpr duration grown_ring_rest = 2s;

}  // namespace

transfer smcr_stream::send(io_cursor& from) noexcept {
    if (!lanes_.is_sending() || end_.fate.is_active() || from.left() == 0) {
        if (const std::optional<transfer> answer = before_send(from.left())) return *answer;
    }
    if (shuts_down_after_tail_) return {transfer::outcome::failed, EPIPE};
    const io_cursor start = from;
    const transfer put = lanes_.send(from, std::exchange(is_room_reserved_, false));
    return after_send(put, start, from.left() == 0);
}

transfer smcr_stream::receive(io_cursor& into, bool peek) noexcept {
    before_receive();
    const io_cursor start = into;
    const transfer got = after_receive(lanes_.receive(into, peek), start, peek);
    follow_ending();
    if (got.result == transfer::outcome::lane) watch_window();
    if (!got.has_moved()) follow_peer();
    return got;
}

bool smcr_stream::send_at_once(std::span<const std::byte> bytes) noexcept {
    const iovec whole{const_cast<std::byte*>(bytes.data()), bytes.size()};
    io_cursor from{&whole, bytes.size()};
    if (end_.fate.is_active() || !lanes_.send_whole(from)) return false;
    end_.count_sent({transfer::outcome::lane, bytes.size()}, {&whole, bytes.size()});
    return true;
}

std::size_t smcr_stream::receive_at_once(std::span<std::byte> room, std::size_t least) noexcept {
    const iovec whole{room.data(), room.size()};
    io_cursor into{&whole, room.size()};
    const std::size_t count = lanes_.receive_whole(into, least);
    if (count == 0) return 0;
    end_.count_received({transfer::outcome::lane, count}, {&whole, count});
    watch_window();
    return count;
}

transfer smcr_stream::room(std::size_t enough, std::size_t unit) noexcept {
    if (shuts_down_after_tail_) return {transfer::outcome::failed, EPIPE};
    const transfer space = switching_stream::room(enough, unit);
    is_room_reserved_ = space.result == transfer::outcome::lane;
    return space;
}

receive_view smcr_stream::look_receiving(bool /*is_brief*/) noexcept {
    const receive_view seen = lanes_.look_receiving();
    follow_ending();
    return seen;
}

void smcr_stream::follow_ending() noexcept {
    if (!lanes_.reader().ends_in_ring() || end_.fate.is_active()) return;
    end_.fate.end_cleanly();
    end_.wake();
}

directions smcr_stream::shut_down(directions which) noexcept {
    const directions put_off = switching_stream::shut_down(which);
    shuts_down_after_tail_ = shuts_down_after_tail_ || put_off.sending;
    return put_off;
}

void smcr_stream::lane_taken_back(diag::take_back_cause cause, std::size_t count) noexcept {
    if (std::exchange(shuts_down_after_tail_, false)) end_.socket.shut_down(SHUT_WR);
    took_back(cause, count);
}

window_policy::facts smcr_stream::window_facts() noexcept {
    return {end_.total_received, lanes_.window_of(direction::receive).size, end_.socket.least_round_trip(),
            clock_now()};
}

void smcr_stream::watch_window() noexcept {
    if (lanes_.is_writer_blocked()) windows_.saw_writer_blocked();
    if (!windows_.is_due(end_.total_received)) [[likely]]
        return;
    const window_policy::facts seen = window_facts();
    if (std::exchange(judged_window_, seen.window) != seen.window || lanes_.growth().is_pending())
        return windows_.start_over(seen);
    const window_policy::verdict verdict = windows_.on_lane(seen);
    if (verdict == window_policy::verdict::none) return;
    if (verdict == window_policy::verdict::try_tcp) withdraw();
    if (verdict == window_policy::verdict::grow) lanes_.growth().wish(window_policy::size_for(seen));
    lane_moved();
}

instant smcr_stream::serve_window(instant now) noexcept {
    using diag::reason;
    if (now >= windows_.period_end()) {
        const window_policy::verdict verdict = windows_.on_tcp(window_facts());
        lanes_.prefer_tcp(verdict == window_policy::verdict::stay_on_tcp);
    }
    const bool is_grown = lanes_.growth().is_agreed();
    if (is_grown && unused_ring_.age(end_.incoming.on_lane, now) >= grown_ring_rest + path_delay() &&
        lanes_.reader().is_closed()) {
        unused_ring_ = {};
        lanes_.growth().wish(0);
        windows_.rested();
        end_.request_service();
    }
    const window sending = lanes_.window_of(direction::send);
    const window receiving = lanes_.window_of(direction::receive);
    end_.report.set_windows(sending.size, sending.limit, receiving.size, receiving.limit);
    const reason recorded = end_.report.why();
    if (recorded == reason::none && lanes_.is_tcp_preferred())
        end_.report.fell_back(reason::window_too_small, "TCP proved faster");
    if (recorded == reason::window_too_small && !lanes_.is_tcp_preferred()) end_.report.resumed();
    return std::min(windows_.period_end(), is_grown ? now + grown_ring_rest / 2 : never);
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
    return !windows_.is_on_tcp() && lanes_.offer();
}

void smcr_stream::detach(bool closing) noexcept {
    lanes_.detach(closing);
    // The end of the stream is given up with the ring.
    if (lanes_.reader().ends_in_ring() && !lanes_.reader().is_closed()) end_.fate.fail(ECONNRESET);
    end_.expects_marker = false;
}

void smcr_stream::notify(notice news) noexcept {
    if (news.what == notice::kind::inherited) {
        is_over = true;
        end_.expects_marker = end_.expects_marker || lanes_.reader().spoils_socket();
        // Its bytes would overtake the tail.
        end_.was_left_with_parent = lanes_.has_tail();
        if (lanes_.has_tail()) end_.fate.fail(ECONNRESET);
    } else if (news.what == notice::kind::peer_starts_over) {
        lanes_.give_up_link();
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
    if (lanes_.look_sending(false).tail > 0) return false;
    if (end_.pinned_for != diag::reason::none) finish(false);
    return true;
}

std::optional<instant> smcr_stream::settle(purpose why, instant began) noexcept {
    if (why == purpose::close) return settle_for_close(began);
    const bool is_pinned = end_.pinned_for != diag::reason::none;
    if (is_settled() || (end_.expects_marker && !is_pinned)) return std::nullopt;
    if (clock_now() < began + settling_limit) return began + settling_limit;
    end_.expects_marker = !lanes_.settle();
    if (is_pinned) finish(false);
    return std::nullopt;
}

std::optional<instant> smcr_stream::settle_for_close(instant began) noexcept {
    if (lanes_.look_receiving().available > 0) return std::nullopt;
    if (!std::exchange(end_.incoming.is_shut_down, true) || lanes_.is_sending()) {
        leave(diag::take_back_cause::close, true);
    }
    if (is_over) return std::nullopt;
    lanes_.withdraw();
    if (lanes_.has_tail() && !end_.socket.program_aborts()) lanes_.leave_tail_to_reader();
    if (lanes_.ready_to_close()) return std::nullopt;
    const instant now = clock_now();
    const bool needs_tcp = lanes_.has_tail() && !lanes_.is_all_in_readers_ring();
    const instant limit = needs_tcp ? now + settling_limit - closing_tail_.age(look_sending(false).tail, now)
                                    : began + closing_limit + end_.socket.least_round_trip();
    return now < limit ? std::optional{std::min(limit, now + closing_limit)} : std::nullopt;
}

instant smcr_stream::serve(instant now) noexcept {
    if (is_over) return never;
    lanes_.serve();
    if (end_.pinned_for != diag::reason::none && follow_peer()) is_settled();
    follow_ending();
    const instant next = switching_stream::serve(now);
    if (is_over) return never;
    // Repeats fill the socket, and the writer would wait for room although the program has read everything.
    const instant next_drop = lanes_.reader().awaits_repeats()
                                  ? now + std::clamp<duration>(end_.socket.silence() / 4, 1ms, 50ms)
                                  : never;
    return std::min({next, next_drop, serve_window(now)});
}

}  // namespace usersmc::verbs
