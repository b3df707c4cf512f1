#include "core/config/settings.hpp"
#include "core/diag/log.hpp"
#include "core/socket/af_smc_stream.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {
namespace {

using outcome = transfer::outcome;
constexpr auto sent = static_cast<std::size_t>(direction::send);
constexpr auto got = static_cast<std::size_t>(direction::receive);
/// Messages further apart than this would lose their lane to idleness before it paid for its memory.
constexpr duration worth_a_lane = 500ms;

bool moved_bytes(const transfer& attempt) noexcept {
    return attempt.result == outcome::lane || attempt.result == outcome::tcp;
}

transfer from_kernel(long count) noexcept {
    if (count > 0) return {outcome::tcp, static_cast<std::size_t>(count)};
    if (count == -EAGAIN) return {outcome::would_block};
    return count == 0 ? transfer{outcome::end} : transfer{outcome::failed, static_cast<std::size_t>(-count)};
}

}  // namespace

transfer connection::send(io_cursor& from) noexcept {
    if (const auto answer = inband_.is_active() ? inband_.send(from) : std::nullopt) return *answer;
    if (channel_ || ending_.is_expected()) follow_peer();
    if (ending_.is_active()) {
        inband_.explain_reset();
        const transfer result = ending_.send(from.left(), shut_send_);
        if (result.result == outcome::tcp) {
            from.skip(result.count);
            report_.sent_on_tcp(result.count);
            wake();
        }
        return result;
    }
    if (!channel_ || from.left() == 0) return {outcome::use_tcp};
    const io_cursor start = from;
    transfer result = channel_->send(from);
    if (result.result == outcome::use_tcp) {
        if (!has_offer()) return result;
        if (!open_sending()) {
            if (history_->pace.lets_pass(from.left())) return result;
            refuse_send();
            return {outcome::would_block};
        }
        result = channel_->send(from);
    }
    if (result.result == outcome::lane) count_sent_on_lane(result.count, start);
    if (from.left() > 0 && (result.result == outcome::lane || result.result == outcome::would_block)) {
        watch_for_stall();
        refuse_send();
    }
    return result;
}

[[gnu::flatten]] bool connection::send_fast(io_cursor& from) noexcept {
    if (!channel_ || inband_.is_active() || ending_.is_expected()) return false;
    const io_cursor start = from;
    if (!channel_->send_fast(from)) return false;
    count_sent_on_lane(start.left(), start);
    return true;
}

void connection::count_sent_on_lane(std::size_t count, const io_cursor& bytes) noexcept {
    on_lane_[sent] += count;
    upgrade_.count_call(count);
    report_.sent_on_lane(count);
    report_.capture_sent(bytes, count);
}

transfer connection::room_to_send(std::size_t enough, std::size_t unit) noexcept {
    if (const auto answer = inband_.is_active() ? inband_.room_to_send() : std::nullopt) return *answer;
    if (!open_sending()) {
        if (ending_.is_active()) return {outcome::lane, 1};
        if (!channel_ || !has_offer() || history_->pace.lets_pass(enough)) return {outcome::use_tcp};
        refuse_send();
        return {outcome::would_block};
    }
    channel::send_view view = channel_->look_sending(false);
    if (view.unread + std::max(enough, unit) > view.capacity) view = channel_->look_sending(true);
    if (view.state != lane_state::open) return {outcome::use_tcp};
    if (view.unread + unit <= view.capacity)
        return {outcome::lane, (view.capacity - view.unread) / unit * unit};
    watch_for_stall();
    refuse_send();
    return {outcome::would_block};
}

void connection::send_surely(io_cursor& from) noexcept {
    send(from);
    if (from.left() == 0 || ending_.is_active() || inband_.lane() != nullptr) return;
    close_sending(diag::take_back_cause::stalled);
    report_.sent_on_tcp(from.left());
    report_.capture_sent(from, from.left());
    if (!socket_.flush(from) && !socket_.is_dead()) socket_.abort();
}

bool connection::has_offer() noexcept {
    return channel_->look_sending(false).state == lane_state::changing && may_use_lanes() && !shut_send_ &&
           in_kernel_[sent] == 0 && !history_->pace.is_barred(clock_now);
}

void connection::passed_offer(std::size_t count) noexcept {
    if (count == 0 || !channel_ || !has_offer() || !history_->pace.passed_offer(count, clock_now())) return;
    socket_.push();
    request_service();
}

bool connection::needs_at_once(std::size_t count) noexcept {
    if (inband_.is_active() || ending_.is_expected()) return false;
    if (!channel_) return true;
    const bool is_too_long = count + lane_capacity::most_spare > config::current().receive_ring;
    reads_beyond_ring_ = reads_beyond_ring_ || is_too_long;
    if (is_too_long || channel_->is_merely_offered()) channel_->withdraw();
    return channel_->look_receiving().state == lane_state::closed;
}

bool connection::open_sending() noexcept {
    if (inband_.lane() != nullptr) return true;
    if (channel_ || ending_.is_expected()) follow_peer();
    if (!channel_) return false;
    if (!has_offer()) return channel_->look_sending(false).state == lane_state::open;
    const std::size_t unsent = socket_.unsent();
    if (unsent > 0 &&
        (path_.is_in_doubt() || !channel_->reader_has_received(unsent) || !socket_.is_all_but_empty())) {
        channel_->ask_for_acknowledgement();
        return false;
    }
    path_.acknowledged();
    // An acknowledgement between the two counts makes this too high, which errs towards trust.
    history_->sent_before_lane = unsent + socket_.total_acknowledged();
    shut_send_ = !socket_.can_send();
    if (shut_send_) return false;
    channel_->set_aborts_on_close(socket_.program_aborts());
    // In this order, bytes that arrive meanwhile count as read, which errs towards a clean end.
    const std::size_t unread = socket_.unread();
    channel_->set_tcp_position(socket_.total_received() - unread);
    if (!channel_->open_sending()) return false;
    history_->pace.opened();
    history_->on_earlier_lanes = on_lane_[sent];
    note_switch();
    lane_moved();
    return true;
}

transfer connection::receive(io_cursor& into, bool peek) noexcept {
    if (const auto answer = inband_.is_active() ? inband_.receive(into, peek) : std::nullopt) return *answer;
    if (!finish_consuming()) {
        ++dry_reads_;
        return {outcome::would_block};
    }
    if (last_bytes_.available() > 0) return receive_last_bytes(into, peek);
    if (channel_ && offer_due_) offer_lane();
    const io_cursor start = into;
    transfer result = channel_ ? channel_->receive(into, peek) : transfer{outcome::use_tcp};
    if (!moved_bytes(result)) result = receive_slowly(into, peek, result);
    if (moved_bytes(result) && !peek) count_received(result, start);
    const bool is_short = moved_bytes(result) && !peek && into.left() > 0;
    if (is_short || result.result == outcome::would_block) ++dry_reads_;
    if (!arrived_at_shutdown_) return result;
    finish_shutdown();
    return result.result == outcome::would_block && result.count == 0 ? transfer{outcome::end} : result;
}

transfer connection::receive_last_bytes(io_cursor& into, bool peek) noexcept {
    const io_cursor start = into;
    const transfer result{outcome::lane, last_bytes_.receive(into, peek)};
    // A relative may have taken them first.
    if (result.count == 0) return receive(into, peek);
    if (!peek) count_received(result, start);
    return result;
}

[[gnu::flatten]] std::size_t connection::receive_fast(io_cursor& into, int looks) noexcept {
    if (!channel_ || inband_.is_active() || offer_due_ || to_consume_ > 0) return 0;
    const io_cursor start = into;
    const std::size_t count = channel_->receive_fast(into, looks);
    if (count > 0) count_received({outcome::lane, count}, start);
    if (count > 0 && into.left() > 0) ++dry_reads_;
    return count;
}

transfer connection::receive_slowly(io_cursor& into, bool peek, transfer first) noexcept {
    if (channel_ || ending_.is_expected()) follow_peer();
    if (ending_.is_active()) {
        if (channel_) {
            // The socket may have ended since the first attempt.
            const transfer again = channel_->receive(into, peek);
            if (moved_bytes(again)) return again;
        }
        inband_.explain_reset();
        if (socket_.unread() == 0) return ending_.receive();
    } else if (first.result != outcome::use_tcp || phase_ != phase::seeking || options().non_blocking) {
        return first;
    }
    // While seeking, a reader must not block in the kernel, where no lane could be offered around it.
    return read_socket(into, peek);
}

transfer connection::receive_on_tcp(io_cursor& into, bool peek) noexcept {
    const io_cursor start = into;
    const transfer result = read_socket(into, peek);
    if (moved_bytes(result) && !peek) count_received(result, start);
    return result;
}

transfer connection::send_on_tcp(io_cursor& from) noexcept {
    const io_cursor start = from;
    const transfer result = count_sent_on_tcp(socket_.send(from), start);
    if (result.result != outcome::failed && from.left() > 0) refuse_send();
    return result;
}

transfer connection::count_sent_on_tcp(long result, const io_cursor& bytes) noexcept {
    const transfer put = from_kernel(result);
    if (!moved_bytes(put)) return put;
    upgrade_.count_call(put.count);
    report_.sent_on_tcp(put.count);
    report_.capture_sent(bytes, put.count);
    passed_offer(put.count);
    return put;
}

bool connection::wants_tagged_send() noexcept {
    return fingerprint_.wants_header() && phase_ == phase::seeking && may_use_lanes() &&
           in_kernel_[sent] == 0 && !inband_.is_active();
}

transfer connection::send_tagged(io_cursor& from) noexcept {
    const io_cursor start = from;
    const long result = fingerprint_.send_tagged(socket_, ends_, from);
    if (result == 0) return {outcome::use_tcp};
    request_service();
    return count_sent_on_tcp(result, start);
}

void connection::consume(const io_cursor& bytes) noexcept {
    io_cursor nowhere = io_cursor::discarding(bytes.left());
    if (inband_.lane() != nullptr || last_bytes_.available() > 0) return void(receive(nowhere, false));
    to_consume_ = bytes.left();
    if (finish_consuming()) report_.capture_received(bytes, bytes.left());
}

bool connection::finish_consuming() noexcept {
    while (to_consume_ > 0) {
        io_cursor nowhere = io_cursor::discarding(to_consume_);
        transfer dropped = channel_ ? channel_->receive(nowhere, false) : transfer{outcome::use_tcp};
        if (dropped.result == outcome::use_tcp) dropped = read_socket(nowhere, false);
        if (dropped.result == outcome::would_block) return false;
        if (dropped.result == outcome::failed) keep_error(static_cast<int>(dropped.count));
        if (moved_bytes(dropped)) count_received(dropped, io_cursor::discarding(dropped.count));
        to_consume_ = moved_bytes(dropped) ? nowhere.left() : 0;
    }
    return true;
}

void connection::keep_error(int error) noexcept {
    if (af_smc_stream* lane = inband_.lane()) return lane->stream()->keep_reset();
    ending_.fail(error);
}

void connection::reset() noexcept {
    socket_.abort();
    keep_error(ECONNRESET);
}

void connection::close_sending(diag::take_back_cause cause) noexcept {
    if (channel_) channel_->take_back(cause);
}

bool connection::sent_round_lane() noexcept {
    // In this order, an acknowledgement between the two counts can only hide bytes.
    const std::uint64_t acknowledged = socket_.total_acknowledged();
    return acknowledged + socket_.unsent() > history_->sent_before_lane && !socket_.is_dead();
}

bool connection::confirm_order() noexcept {
    if (!sent_round_lane()) return true;
    reset_for_order("this process");
    return false;
}

void connection::lost_order() noexcept {
    reset_for_order("the peer");
}

void connection::reset_for_order(std::string_view where) noexcept {
    static constinit diag::rate_limiter limit;
    diag::log(limit, diag::level::error, "reset", ends_.net, to_text(ends_.local), " with ",
              to_text(ends_.peer), ": ", where,
              " wrote to the socket by a route that the library cannot see, while a lane was open");
    ending_.fail(ECONNRESET);
    lane_moved();
}

std::uint64_t connection::arrived_on_tcp() noexcept {
    return channel_ && in_kernel_[got] == 0 ? received_ + socket_.unread() : 0;
}

transfer connection::read_socket(io_cursor& into, bool peek) noexcept {
    return from_kernel(socket_.receive(into, peek));
}

void connection::count_read_from_tcp(std::size_t count) noexcept {
    report_.received_on_tcp(count);
    if (channel_) channel_->advance_tcp_position(count);
}

void connection::count_received(const transfer& result, const io_cursor& bytes) noexcept {
    const std::size_t from_tcp = result.result == outcome::tcp ? result.count : result.from_tcp;
    received_ += result.count;
    upgrade_.count_call(result.count);
    if (from_tcp > 0) count_read_from_tcp(from_tcp);
    if (from_tcp < result.count) {
        note_switch();
        on_lane_[got] += result.count - from_tcp;
        report_.received_on_lane(result.count - from_tcp);
    }
    report_.capture_received(bytes, result.count);
}

void connection::leave_kernel(direction which, std::size_t count, bool would_block) noexcept {
    // A thread that was in the kernel at a fork's time does not exist in the child, but its handler may.
    std::uint32_t& inside = in_kernel_[static_cast<std::size_t>(which)];
    inside -= std::min<std::uint32_t>(inside, 1);
    if (count > 0) upgrade_.count_call(count);
    if (which == direction::send) {
        report_.sent_on_tcp(count);
        passed_offer(count);
        if (would_block) refuse_send();
        return;
    }
    received_ += count;
    count_read_from_tcp(count);
    if (!channel_) return;
    if (count > 0) {
        const instant now = clock_now();
        offer_due_ = offer_due_ || now - std::exchange(history_->last_tcp_receive, now) < worth_a_lane;
    }
    if (offer_due_) offer_lane();
}

bool connection::masks_ending() noexcept {
    if (channel_ || ending_.is_expected()) follow_peer();
    return ending_.is_active();
}

void connection::offer_lane() noexcept {
    if (in_kernel_[got] > 0) return;
    offer_due_ = false;
    if (!may_use_lanes() || shut_receive_ || channel_->look_receiving().state != lane_state::closed) return;
    if (reads_beyond_ring_ || options().low_water > config::current().receive_ring / 2) return;
    // After a FIN or any holder's shutdown, a read must find the socket.
    shut_receive_ = socket_.events(POLLRDHUP) != 0;
    if (shut_receive_) return;
    socket_.prepare_to_receive_lane();
    if (channel_->offer()) {
        lane_moved();
    } else {
        offer_on_service_ = true;
    }
}

void connection::note_switch() noexcept {
    if (!std::exchange(has_switched_, true)) report_.switched();
}

/// Waiters must look again, and the control thread must time the lane.
void connection::lane_moved() noexcept {
    wake();
    if (!has_inherited_lane()) request_service();
}

void connection::refuse_send() noexcept {
    ++refused_sends_;
    wake();
}

void connection::watch_for_stall() noexcept {
    if (std::exchange(stalled_, true)) return;
    history_->stall = {};
    request_service();
}

void connection::took_back(diag::take_back_cause cause, std::size_t count) noexcept {
    on_lane_[sent] -= count;
    report_.took_back(cause, count);
    if (const int error = socket_.take_used_error()) keep_error(error);
    path_.lane_closed(socket_);
    wake();
}

const wait_options& connection::options() noexcept {
    if (!options_known_ || holders_.is_shared() || pinned_for_ != diag::reason::none) {
        options_ = socket_.read_wait_options(options_.non_blocking);
    }
    options_known_ = true;
    return options_;
}

}  // namespace usersmc
