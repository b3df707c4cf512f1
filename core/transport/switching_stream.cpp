#include "core/transport/switching_stream.hpp"

#include "core/config/settings.hpp"
#include "core/control/process_state.hpp"

namespace usersmc {
namespace {

using outcome = transfer::outcome;
using cause = diag::take_back_cause;

constexpr duration idle_limit = 1s;

/// Messages further apart than this would lose their lane to idleness before it paid for its memory.
constexpr duration worth_a_lane = 500ms;
/// Healthy readers often pause for 2 ms. A program that writes before it reads needs TCP's larger buffers.
constexpr duration stall_limit = 50ms;
constexpr duration mutual_stall_limit = 5ms;

/// A check costs some system calls, so thousands of lanes are checked less often; but still often enough for
/// path_watch.
duration idle_check_interval() noexcept {
    const std::size_t count = this_process->timed_connections;
    return count < 4096 ? 500ms : count < 8192 ? 1000ms : 2000ms;
}

}  // namespace

switching_stream::switching_stream(kind sort, tcp_end& end) noexcept
    : stream{sort}, end_{end}, joined_at_{clock_now()} {
    is_served = true;
}

/// With no control thread no lane opens, and nothing would release a writer that was held back for one.
bool switching_stream::has_offer() noexcept {
    return look_sending(false).state == lane_state::changing && is_served && end_.may_open_lane() &&
           !end_.outgoing.is_shut_down && end_.outgoing.in_kernel == 0 && !pace_.is_barred(clock_now);
}

bool switching_stream::open_sending() noexcept {
    if (!has_offer()) return look_sending(false).state == lane_state::open;
    const std::size_t unsent = end_.socket.unsent();
    // An acknowledgement between the two counts makes this too high, which errs towards trust.
    const std::uint64_t written = unsent + end_.socket.total_acknowledged();
    end_.outgoing.is_shut_down = !end_.socket.can_send();
    if (end_.outgoing.is_shut_down || !accept_offer(unsent)) return false;
    path_.acknowledged();
    pace_.opened();
    sent_before_lane_ = written;
    on_earlier_lanes_ = end_.outgoing.on_lane;
    end_.note_switch();
    lane_moved();
    return true;
}

std::optional<transfer> switching_stream::before_send(std::size_t size) noexcept {
    if (!follow_peer() || end_.fate.is_active() || size == 0) return transfer{outcome::use_tcp};
    if (open_sending()) return std::nullopt;
    if (!pace_.is_holding_back() || !has_offer() || pace_.lets_pass(size)) return transfer{outcome::use_tcp};
    end_.refuse_send();
    return transfer{outcome::would_block};
}

transfer switching_stream::room(std::size_t enough, std::size_t unit) noexcept {
    if (const std::optional<transfer> answer = before_send(std::max<std::size_t>(enough, 1))) return *answer;
    send_view view = look_sending(false);
    if (view.unread + std::max(enough, unit) > view.capacity) view = look_sending(true);
    if (view.state != lane_state::open) return {outcome::use_tcp};
    if (view.unread + unit <= view.capacity)
        return {outcome::lane, (view.capacity - view.unread) / unit * unit};
    note_full_lane();
    return {outcome::would_block};
}

void switching_stream::note_full_lane() noexcept {
    watch_for_stall();
    end_.refuse_send();
}

void switching_stream::watch_for_stall() noexcept {
    if (std::exchange(is_stalled_, true)) return;
    stall_ = {};
    if (is_served) end_.request_service();
}

void switching_stream::before_receive() noexcept {
    if (is_offer_due_) offer_lane();
}

transfer switching_stream::after_receive(const transfer& got, const io_cursor& start, bool peek) noexcept {
    if (got.has_moved() && !peek) end_.count_received(got, start);
    if (!arrived_at_shutdown_) return got;
    finish_shutdown();
    return got.result == outcome::would_block ? transfer{outcome::end} : got;
}

void switching_stream::offer_lane() noexcept {
    if (end_.incoming.in_kernel > 0) return;
    is_offer_due_ = false;
    if (!end_.may_open_lane() || end_.incoming.is_shut_down || look_receiving().state != lane_state::closed)
        return;
    if (reads_beyond_ring_ || end_.options().low_water > config::current().receive_ring / 2) return;
    // After a FIN or any holder's shutdown, a read must find the socket.
    end_.incoming.is_shut_down = end_.socket.events(POLLRDHUP) != 0;
    if (end_.incoming.is_shut_down) return;
    end_.socket.prepare_to_receive_lane();
    offers_when_served_ = !offer();
    if (!offers_when_served_) lane_moved();
}

void switching_stream::lane_moved() noexcept {
    end_.wake();
    if (is_served) end_.request_service();
}

readiness switching_stream::look(unsigned wanted, std::size_t at_least) noexcept {
    if (!follow_peer()) return stream::look(wanted, at_least);
    if (is_offer_due_ && (wanted & events::readable) != 0) offer_lane();
    readiness seen{.trusted = events::broken | events::urgent};
    add_receiving(seen, wanted, at_least);
    if ((wanted & events::writable) != 0) add_sending(seen, wanted);
    if (!seen.on_lane) seen.needs_kernel = true;
    if (end_.incoming.is_shut_down)
        seen.ready |= events::readable | POLLRDHUP | (end_.outgoing.is_shut_down ? POLLHUP : 0);
    return seen;
}

void switching_stream::add_receiving(readiness& seen, unsigned wanted, std::size_t at_least) noexcept {
    const receive_view view = look_receiving(true);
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
    seen.arrived = end_.total_received + view.available;
    if (view.available > 0 && view.available >= (at_least != 0 ? at_least : end_.options().low_water)) {
        seen.ready |= events::readable;
        if ((wanted & events::readable) != 0) seen.stamp = view.stamp;
        // Bytes ahead of the lane are counted already. Asking would find news, and so ask again each time.
        seen.ask &= ~events::readable;
    }
    if (view.ended) seen.ready |= events::readable | POLLRDHUP;
    if (view.error != 0) seen.ready |= events::readable | POLLRDHUP | POLLERR | POLLHUP;
}

void switching_stream::add_sending(readiness& seen, unsigned wanted) noexcept {
    if (pace_.is_holding_back() && has_offer() && !open_sending()) {
        // TCP's socket is writable once the reader has had everything, however late it acknowledges that.
        if (peers_progress() != end_.socket.total_written()) return;
        pace_.release();
    }
    send_view view = look_sending(false);
    if (view.is_crowded()) view = look_sending(true);
    if (view.state != lane_state::open || view.tail > 0) {
        seen.needs_kernel = true;
        seen.ask |= wanted & events::writable;
        // Room in the socket goes to the tail first.
        if (view.tail == 0) seen.trusted |= events::writable | POLLWRBAND;
        if (view.tail > 0 && end_.outgoing.is_shut_down) seen.ready |= events::writable;
        return;
    }
    seen.on_lane = true;
    if (view.is_crowded()) return watch_for_stall();
    seen.ready |= events::writable;
}

stream_status switching_stream::status(bool exact) noexcept {
    if (!follow_peer()) return {};
    stream_status now{.receiving = look_receiving(), .sending = look_sending(exact), .obstacle = obstacle_};
    now.undelivered = now.sending.tail;
    now.has_missed_offer =
        clock_now() - joined_at_ > idle_limit && end_.may_use_lanes() && obstacle_ == diag::reason::none;
    return now;
}

void switching_stream::notify(notice news) noexcept {
    switch (news.what) {
        case notice::kind::socket_event:
            return follow_socket(static_cast<unsigned>(news.value));
        case notice::kind::sent_on_tcp:
            if (news.value == 0 || !has_offer() || !pace_.passed_offer(news.value, clock_now())) return;
            end_.socket.push();
            return end_.request_service();
        case notice::kind::received_on_tcp:
            if (news.value > 0) {
                const instant now = clock_now();
                is_offer_due_ = is_offer_due_ || now - std::exchange(last_tcp_receive_, now) < worth_a_lane;
            }
            return before_receive();
        case notice::kind::options_changed:
            if (end_.options().low_water > config::current().receive_ring / 2) withdraw();
            return;
        case notice::kind::needs_at_once: {
            const bool is_too_long = news.value + lane_capacity::most_spare > config::current().receive_ring;
            reads_beyond_ring_ = reads_beyond_ring_ || is_too_long;
            if (is_too_long || look_receiving(true).state == lane_state::closed) withdraw();
            return;
        }
        case notice::kind::wants_lane:
            if (follow_peer()) open_sending();
            return;
        default:
            return;
    }
}

/// Something that our peer did not announce may have reached the socket, which must then speak again.
void switching_stream::follow_socket(unsigned kernel_events) noexcept {
    if (!follow_peer() || end_.fate.is_active() || kernel_events == 0) return;
    if ((kernel_events & POLLERR) != 0 || ((kernel_events & POLLHUP) != 0 && !end_.outgoing.is_shut_down))
        take_back(cause::link_lost);
    const auto is_open = [&] { return look_receiving().state == lane_state::open; };
    if (is_open() && (end_.socket.unread() > 0 || end_.socket.ended()) && is_open()) withdraw();
}

directions switching_stream::shut_down(directions which) noexcept {
    if (!follow_peer()) return {};
    if (which.sending) take_back(cause::shutdown);
    if (which.receiving) withdraw();
    // The kernel's SHUT_RD would refuse the bytes that the writer has yet to take back.
    const directions put_off{which.receiving && !awaits_nothing(),
                             which.sending && look_sending(false).tail > 0};
    if (which.receiving && !put_off.receiving) is_socket_shut_for_reading_ = true;
    if (put_off.receiving && !arrived_at_shutdown_) {
        arrived_at_shutdown_ = end_.total_received + look_receiving().available;
        arm(events::readable, control_bell, true);
        lane_moved();
    }
    return put_off;
}

void switching_stream::finish_shutdown() noexcept {
    if (!arrived_at_shutdown_ || (!is_over && !awaits_nothing())) return;
    const std::uint64_t arrived = *std::exchange(arrived_at_shutdown_, std::nullopt);
    end_.socket.shut_down(SHUT_RD);
    is_socket_shut_for_reading_ = true;
    // TCP resets a connection that is sent more bytes after both halves have been shut down.
    if (end_.outgoing.is_shut_down && !needs_polling() &&
        end_.total_received + end_.socket.unread() > arrived)
        end_.reset();
    end_.wake();
}

void switching_stream::leave(cause why, bool both) noexcept {
    if (both && !follow_peer()) return;
    take_back(why);
    if (!both) return;
    withdraw();
    lane_moved();
}

void switching_stream::close(cause why, bool is_last_holder) noexcept {
    if (!follow_peer()) return;
    const bool has_unread = look_receiving().available > 0;
    take_back(why);
    if (is_last_holder && (has_unread || end_.socket.program_aborts())) abort_on_close();
    withdraw();
    arrived_at_shutdown_.reset();
    finish(is_last_holder);
}

void switching_stream::finish(bool closing) noexcept {
    if (obstacle_ != diag::reason::none && !end_.has_switched) {
        end_.report.fell_back(obstacle_, "no lane could be opened");
    } else if (obstacle_ == diag::reason::no_active_link && !closing && end_.may_use_lanes() &&
               !end_.socket.ended()) {
        end_.report.fell_back(obstacle_, "the last link was lost");
    }
    detach(closing);
    is_over = true;
    path_.lane_closed(end_.socket);
    finish_shutdown();
}

bool switching_stream::sent_round_lane() noexcept {
    // In this order, an acknowledgement between the two counts can only hide bytes.
    const std::uint64_t acknowledged = end_.socket.total_acknowledged();
    return acknowledged + end_.socket.unsent() > sent_before_lane_ && !end_.socket.is_dead();
}

bool switching_stream::confirm_order() noexcept {
    if (!sent_round_lane()) return true;
    reset_for_order("this process");
    return false;
}

void switching_stream::reset_for_order(std::string_view where) noexcept {
    end_.log_reset(where,
                   "it wrote to the socket by a route that the library cannot see, while a lane was open");
    end_.fate.fail(ECONNRESET);
    lane_moved();
}

void switching_stream::took_back(cause why, std::size_t count) noexcept {
    end_.outgoing.on_lane -= std::min<std::uint64_t>(count, end_.outgoing.on_lane);
    end_.report.took_back(why, count);
    if (const int error = end_.socket.take_used_error()) end_.fate.fail(error);
    path_.lane_closed(end_.socket);
    end_.wake();
}

void switching_stream::follow_off_switch() noexcept {
    const bool was_off = end_.report.why() == diag::reason::switched_off;
    if (was_off == diag::off_switch::is_off() || end_.pinned_for != diag::reason::none) return;
    if (was_off) return end_.report.resumed();
    leave(cause::switched_off, true);
    end_.report.fell_back(diag::reason::switched_off, "smc_switch never");
}

instant switching_stream::serve(instant now) noexcept {
    if (!is_over) follow_off_switch();
    if (is_over || !follow_peer()) return never;
    // On an older connection a thread may sit in a plain poll, so there the reader makes the offer itself.
    const bool is_first =
        last_tcp_receive_ == instant{} && is_offer_due_ && end_.upgrade.searched_from_start();
    if (is_first || offers_when_served_) {
        const bool is_second_try = std::exchange(offers_when_served_, false);
        offer_lane();
        if (is_second_try) offers_when_served_ = false;
    }
    if (arrived_at_shutdown_) arm(events::readable, control_bell, true);
    finish_shutdown();
    const instant hold_back_check = check_hold_back(now);
    const instant stall_check = check_stall(now);
    const instant idleness_check = check_idleness(now);
    if (is_over) return never;
    if (look_sending(false).tail == 0) return std::min({hold_back_check, stall_check, idleness_check});
    // No thread of the program's may be watching the socket for room.
    const duration stood = stall_.age(end_.socket.total_acknowledged(), now);
    return now + std::clamp<duration>(stood / 4, 1ms, stall_limit);
}

instant switching_stream::check_hold_back(instant now) noexcept {
    if (!pace_.is_holding_back() || open_sending()) return never;
    const instant next =
        has_offer() ? pace_.keep_holding_back(peers_progress() - end_.socket.unsent(), path_delay(), now)
                    : never;
    if (next != never) return next;
    pace_.release();
    end_.wake();
    return never;
}

instant switching_stream::check_stall(instant now) noexcept {
    if (!is_stalled_) return never;
    const send_view view = look_sending(true);
    if (view.tail > 0) return never;
    // The watch lasts while the reader moves, so a stream that keeps filling its ring asks for it only once.
    const duration stood = stall_.age(end_.outgoing.on_lane - view.unread + peers_progress(), now);
    const bool is_mutual = view.is_crowded() && look_receiving().available > view.capacity / 2;
    const duration limit = (is_mutual ? mutual_stall_limit : stall_limit) + path_delay();
    if (stood < limit) return now + std::min(limit - stood, stall_limit / 2);
    is_stalled_ = false;
    if (!view.is_crowded()) return never;
    const std::uint64_t read = end_.outgoing.on_lane - on_earlier_lanes_ - view.unread;
    pace_.stalled(limit, is_mutual, read > 2 * view.capacity, now);
    take_back(cause::stalled);
    return never;
}

instant switching_stream::check_idleness(instant now) noexcept {
    if (now < next_idle_check_ && next_idle_check_ != never) return next_idle_check_;
    if (std::exchange(next_idle_check_, never) != never) {
        notify({notice::kind::socket_event, end_.socket.events(events::incoming) & ~unsigned{POLLNVAL}});
    }
    if (is_over) return never;
    const send_view sending = look_sending(true);
    const duration limit = idle_limit + path_delay();
    if (sending.state != lane_state::open || sending.tail > 0) {
        idle_send_ = {};
    } else if (idle_send_.age(2 * end_.outgoing.on_lane - sending.unread, now) >= limit) {
        take_back(cause::idle);
    } else if (sent_round_lane()) {
        take_back(cause::link_lost);
    } else if (!path_.check(end_.socket, now)) {
        // The peer's lane too. Our retransmissions would pass for answers to its probes, and bytes that still
        // crossed the cut would never run into its TCP_USER_TIMEOUT.
        is_offer_due_ = false;
        withdraw();
        take_back(cause::link_lost);
    }
    const receive_view receiving = look_receiving();
    end_.lane_silence(direction::send, 0, now);
    end_.lane_silence(direction::receive, receiving.state == lane_state::open ? receiving.available : 0, now);
    if (receiving.state == lane_state::closed) {
        idle_receive_ = {};
    } else if (idle_receive_.age(2 * end_.total_received + receiving.available, now) >= limit) {
        withdraw();
        end_.wake();
    }
    if (sending.state != lane_state::open && receiving.state == lane_state::closed) return never;
    // On a common grid, so that many connections cost one wake-up.
    const duration interval = idle_check_interval();
    return next_idle_check_ = instant{(now.time_since_epoch() / interval + 1) * interval};
}

}  // namespace usersmc
