#include "core/transport/af_smc/af_smc_stream.hpp"

#include <linux/futex.h>

#include <climits>

#include "base/sys.hpp"
#include "core/control/process_state.hpp"

namespace usersmc {
namespace {

using diag::reason;
using outcome = transfer::outcome;

/// Time for the peer to see our close and answer it, before it can lose the link group.
constexpr duration farewell = 200ms;
constexpr duration longest_reader_pause = 10s;

void note_progress() noexcept {
    ++this_process->lingering.progress;
    sys::call(SYS_futex, &this_process->lingering.progress, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace

af_smc_stream::access::access(af_smc_stream& lane, bool polls) noexcept : lane_{lane} {
    lane.rings_.hear(polls ? lane.line_->fresh_news() : lane.line_->news());
}

af_smc_stream::access::~access() {
    if (std::exchange(lane_.published_, lane_.rings_.mine()) != lane_.rings_.mine()) {
        lane_.line_->tell(lane_.published_);
    }
}

af_smc_stream::af_smc_stream(std::shared_ptr<link::smc_connection> line, tcp_end& end) noexcept
    : stream{own_kind}, line_{std::move(line)}, end_{end}, rings_{line_->send_ring(), line_->receive_ring()} {
    is_served = true;
    line_->observe(this);
}

af_smc_stream::~af_smc_stream() {
    // The kernel may be using the connection already, and would take a plain close for the end of the stream.
    if (!has_begun_) rings()->abort();
    line_->observe(nullptr);
    if (closed_at_ == never) return;
    --this_process->lingering.count;
    note_progress();
}

void af_smc_stream::begin(io_cursor early) noexcept {
    has_begun_ = true;
    end_.note_switch();
    if (early.left() > 0) send(early);
    shut_down({});
    notify({notice::kind::options_changed});
    end_.socket.reset_on_death(false);
    if (end_.pinned_for != reason::none) abort(end_.pinned_for);
}

transfer af_smc_stream::send(io_cursor& from, bool urgent) noexcept {
    const transfer put = rings(true)->send(from, urgent);
    if (put.result == outcome::lane) {
        end_.outgoing.on_lane += put.count;
        end_.report.sent_on_lane(put.count);
    }
    if (from.left() > 0 && put.result != outcome::failed) end_.refuse_send();
    return put;
}

transfer af_smc_stream::receive(io_cursor& into, bool peek) noexcept {
    const transfer got = rings(true)->receive(into, peek);
    if (got.result == outcome::lane && !peek) {
        end_.incoming.on_lane += got.count;
        end_.report.received_on_lane(got.count);
    }
    return got;
}

transfer af_smc_stream::room(std::size_t /*enough*/, std::size_t /*unit*/) noexcept {
    const access now = rings(true);
    // A send that is going to fail needs none.
    if (!now->can_send() || now->room() > 0) return {outcome::lane, std::max<std::size_t>(now->room(), 1)};
    end_.refuse_send();
    return {outcome::would_block};
}

readiness af_smc_stream::look(unsigned /*wanted*/, std::size_t at_least) noexcept {
    const std::size_t low_water = at_least != 0 ? at_least : end_.options().low_water;
    const access now = rings();
    return {
        .ready = now->events(low_water), .hides_socket = true, .on_lane = true, .arrived = now->arrived()};
}

void af_smc_stream::arm(unsigned wanted, bell_id /*bell*/, bool is_on) noexcept {
    if (!is_on) return;
    line_->arm(((wanted & events::incoming) != 0 ? link::receivable : 0U) |
               ((wanted & events::writable) != 0 ? link::sendable : 0U));
}

stream_status af_smc_stream::status(bool /*exact*/) noexcept {
    const access now = rings();
    return {.receiving = {lane_state::open, now->available()},
            .sending = {lane_state::open},
            .undelivered = now->undelivered()};
}

void af_smc_stream::notify(notice news) noexcept {
    if (news.what == notice::kind::options_changed) {
        int is_inline = 0;
        sys::get_option(end_.socket.fd(), SOL_SOCKET, SO_OOBINLINE, is_inline);
        rings_.set_urgent_inline(is_inline != 0);
    } else if (news.what == notice::kind::inherited) {
        is_over = end_.was_left_with_parent = true;
        end_.fate.fail(ECONNRESET);
    } else if (news.what == notice::kind::control_plane_ends) {
        abort(reason::no_control_thread);
    }
}

directions af_smc_stream::shut_down(directions /*which*/) noexcept {
    rings()->shut_down(end_.incoming.is_shut_down, end_.outgoing.is_shut_down);
    return {true, true};
}

void af_smc_stream::leave(diag::take_back_cause cause, bool both) noexcept {
    // After a fork the parent keeps its stream, and the child gets an error.
    if (both && cause != diag::take_back_cause::fork) abort(end_.reason_to_leave(cause));
}

void af_smc_stream::close(diag::take_back_cause /*cause*/, bool is_last_holder) noexcept {
    end_.socket.probe_path(false);
    // The other holder cannot go on with the stream, so the peer must not take it for whole.
    if (!is_last_holder) return abort(reason::forked);
    if (end_.socket.program_aborts()) rings()->abort();
    rings(true)->close();
    linger();
    end_.fate.fail(ECONNRESET);
}

void af_smc_stream::abort(reason why) noexcept {
    rings()->abort();
    linger();
    end_.log_reset(diag::name_of(why),
                   "the socket must leave its lane, and with a kernel peer there is no way back to TCP");
    end_.reset();
}

void af_smc_stream::wake() noexcept {
    end_.wake();
    if (wakes_control_thread_.load(std::memory_order_relaxed)) end_.request_service();
}

void af_smc_stream::linger() noexcept {
    is_over = true;
    closed_at_ = clock_now();
    ++this_process->lingering.count;
    wakes_control_thread_.store(true, std::memory_order_relaxed);
}

instant af_smc_stream::serve(instant now) noexcept {
    if (!is_over) {
        // With no TCP to go back to, a cut path stops nothing.
        if (!path_.check(end_.socket, now)) end_.socket.probe_again();
        // Bytes on TCP are a late Decline, from a peer that has not joined the lane after all.
        const reason why = end_.socket.unread() > 0 ? reason::peer_declined : end_.sharers.escape_reason();
        if (why != reason::none) abort(why);
    }
    if (is_over) line_->arm(link::sendable);
    // Hearing the news also passes an urgent byte that no read is going to.
    const std::size_t unread = rings()->unread();
    // On a common grid, so that many connections cost one wake-up.
    const instant next_second{(now.time_since_epoch() / 1s + 1) * 1s};
    if (!is_over) return next_second;
    if (std::exchange(last_unread_, unread) != unread) note_progress();
    if (unread > 0) return next_second;
    const peer_news peer = line_->news();
    return peer.has_left() || peer.lost || now >= closed_at_ + farewell ? never : closed_at_ + farewell;
}

bool af_smc_stream::wait_for_readers() noexcept {
    auto& [count, progress] = this_process->lingering;
    for (std::uint32_t seen = progress.load(); count.load() > 0; seen = progress.load()) {
        const timespec limit = to_timespec(longest_reader_pause);
        if (sys::call(SYS_futex, &progress, FUTEX_WAIT_PRIVATE, seen, &limit) == -ETIMEDOUT) return false;
    }
    return true;
}

}  // namespace usersmc
