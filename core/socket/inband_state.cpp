#include "core/config/settings.hpp"
#include "core/diag/log.hpp"
#include "core/socket/af_smc_stream.hpp"
#include "core/socket/clc_phase.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {
namespace {

using diag::reason;
using outcome = transfer::outcome;
using cause = diag::take_back_cause;

/// For a program that makes no call on its socket once it has connected.
constexpr duration connect_check = 50ms;

}  // namespace

inband_state::inband_state(connection& ours) noexcept : ours_{ours} {}

inband_state::~inband_state() = default;

af_smc_stream* inband_state::lane() const noexcept {
    return lane_ && !lane_->is_lingering() ? lane_.get() : nullptr;
}

bool inband_state::has_no_way_back() const noexcept {
    return lane() != nullptr || (clc_ && clc_->is_kernel && !clc_->is_released) ||
           (awaits_option_ && config::current().kernel_peers);
}

void inband_state::await_option(bool awaits) noexcept {
    if (std::exchange(awaits_option_, awaits) && !awaits) ours_.wake();
}

std::optional<transfer> inband_state::send(io_cursor& from, bool urgent) noexcept {
    if (clc_ && !clc_->is_driven) follow_clc();
    transfer result{outcome::would_block};
    if (lane() != nullptr) {
        result = lane_->stream(true)->send(from, urgent);
        if (result.result == outcome::lane) ours_.report_.sent_on_lane(result.count);
    } else if (clc_ && clc_->is_released) {
        clc_->program_has_sent = true;
        return std::nullopt;
    } else if (!clc_ && !awaits_option_) {
        return std::nullopt;
    } else if (ours_.shut_send_) {
        return transfer{outcome::failed, EPIPE};
    } else if (const std::size_t count = clc_ ? clc_->keep(from) : 0; count > 0 || from.left() == 0) {
        result = {outcome::lane, count};
    }
    if (from.left() > 0 && result.result != outcome::failed) ours_.refuse_send();
    return result;
}

std::optional<transfer> inband_state::room_to_send() noexcept {
    io_cursor nothing = io_cursor::discarding(0);
    if (!send(nothing)) return std::nullopt;
    const bool would_fail = lane() != nullptr ? !lane_->stream()->can_send() : ours_.shut_send_;
    const std::size_t room = lane() != nullptr ? lane_->stream()->room()
                             : clc_            ? clc_phase::early_capacity - clc_->kept()
                                               : 0;
    if (would_fail || room > 0) return transfer{outcome::lane, std::max<std::size_t>(room, 1)};
    ours_.refuse_send();
    return transfer{outcome::would_block};
}

std::optional<transfer> inband_state::receive(io_cursor& into, bool peek) noexcept {
    if (clc_) follow_clc();
    if (clc_ || awaits_option_) return transfer{ours_.shut_receive_ ? outcome::end : outcome::would_block};
    if (lane() == nullptr) return std::nullopt;
    const transfer result = lane_->stream(true)->receive(into, peek);
    if (result.result == outcome::lane && !peek) ours_.report_.received_on_lane(result.count);
    return result;
}

std::optional<readiness> inband_state::look(unsigned wanted, std::size_t at_least) noexcept {
    if (clc_ && !clc_->is_driven) follow_clc();
    if (lane() != nullptr) {
        const std::size_t low_water = at_least != 0 ? at_least : ours_.options().low_water;
        const auto stream = lane_->stream();
        return readiness{.ready = stream->events(low_water),
                         .hides_socket = true,
                         .on_lane = true,
                         .arrived = stream->arrived()};
    }
    if (!clc_ && !awaits_option_) return std::nullopt;
    readiness seen{.ready = ours_.shut_receive_ ? events::readable | POLLRDHUP : 0U};
    if (awaits_option_ || clc_->is_released) {
        seen.trusted = events::writable | POLLWRBAND | (awaits_option_ ? events::broken : 0);
        seen.ask = wanted & events::writable;
    } else if (ours_.shut_send_ || clc_->kept() <= clc_phase::early_capacity / 2) {
        seen.ready |= events::writable;
    }
    seen.hides_socket = clc_ && clc_->is_driven && !clc_->is_released;
    seen.needs_kernel = !seen.hides_socket;
    if (clc_ && !clc_->is_driven) seen.ask |= POLLIN;
    return seen;
}

bool inband_state::shut_down() noexcept {
    if (lane() != nullptr) lane_->stream()->shut_down(ours_.shut_receive_, ours_.shut_send_);
    if (clc_ && clc_->is_released && ours_.shut_send_) ours_.socket_.shut_down(SHUT_WR);
    return lane() == nullptr && !clc_;
}

void inband_state::pinned() noexcept {
    // In a child: the code that gets the socket would find nothing in it, and its writes would vanish.
    if (!is_parents_) return;
    explain_reset();
    ours_.socket_.abort();
}

void inband_state::leave_lanes(cause why) noexcept {
    const reason pinned = ours_.pinned_for_;
    const reason given = pinned != reason::none    ? pinned
                         : why == cause::fork      ? reason::forked
                         : why == cause::link_lost ? reason::no_control_thread
                                                   : reason::nested_epoll;
    // After a fork the parent keeps its lane, and the child gets an error.
    if (lane() != nullptr && why != cause::fork) abort_lane(given);
    const bool is_harmless = given == reason::nested_epoll && pinned == reason::none && !has_no_way_back();
    if (clc_ && !is_harmless) withdraw(given, "during the CLC exchange");
}

bool inband_state::settle() noexcept {
    const bool is_pinned = ours_.pinned_for_ != reason::none;
    if (clc_) follow_clc();
    if (!clc_) return !awaits_option_ || !is_pinned;
    if (!is_pinned) return clc_->is_released || !clc_->is_kernel;
    // Code that we cannot see must find no CLC in the socket.
    return clc_->is_released && !clc_->talk.is_owed_message() &&
           clock_now() >= clc_->began + inband::greeting_wait;
}

void inband_state::stop_settling() noexcept {
    if (clc_ && ours_.pinned_for_ != reason::none && clc_->talk.is_owed_message()) {
        reset(ours_.pinned_for_, "the socket was handed on before the peer had finished the CLC exchange");
    }
}

bool inband_state::is_ready_to_close() noexcept {
    // After a fork, what the peer still owes is for the other holder to read.
    if (!clc_ || (clc_->is_released && ours_.holders_.is_shared())) return true;
    withdraw(reason::short_lived, "it was closed during the CLC exchange");
    // A message that came after the close would draw a reset.
    return !clc_ || (clc_->is_released && !clc_->talk.is_owed_message());
}

void inband_state::close(bool is_last_holder) noexcept {
    awaits_option_ = false;
    if (!is_ready_to_close() && clc_->kept() > 0)
        reset(reason::peer_timed_out, "it was closed during the CLC exchange");
    if (clc_) end_clc_phase();
    if (lane() == nullptr) return;
    ours_.socket_.probe_path(false);
    // The other holder cannot go on with the stream, so the peer must not take it for whole.
    if (!is_last_holder) return abort_lane(reason::forked);
    if (ours_.socket_.program_aborts()) lane_->stream()->abort();
    lane_->stream(true)->close();
    lane_->linger(clock_now());
    answer_as_reset();
}

void inband_state::forget_parent() noexcept {
    const bool is_lost = lane_ || (clc_ && !clc_->is_released);
    // Its memory is not mapped here, and its destructor would act for the parent.
    std::ignore = lane_.release();
    if (clc_) clc_->is_driven = false;
    if (!is_lost) return;
    clc_.reset();
    is_parents_ = true;
    answer_as_reset();
}

instant inband_state::serve(instant now) noexcept {
    if (awaits_option_) return now + connect_check;
    if (lane() != nullptr) {
        // Bytes on TCP are a late Decline, from a peer that has not joined the lane after all.
        const reason why =
            ours_.socket_.unread() > 0 ? reason::peer_declined : ours_.holders_.escape_reason();
        if (why != reason::none) abort_lane(why);
    }
    if (!lane_) return never;
    const instant next = lane_->serve(now);
    if (next == never) lane_.reset();
    return next;
}

void inband_state::abandon() noexcept {
    if (lane() != nullptr) abort_lane(reason::no_control_thread);
    lane_.reset();
}

void inband_state::explain_reset() noexcept {
    static constinit diag::rate_limiter limit;
    if (!is_parents_) return;
    const flow& ends = ours_.ends_;
    diag::log(limit, diag::level::error, "reset", ends.net, to_text(ends.local), " with ", to_text(ends.peer),
              ": FORKED: a child cannot use its parent's lane to a kernel peer");
}

}  // namespace usersmc
