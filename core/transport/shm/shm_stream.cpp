#include "core/transport/shm/shm_stream.hpp"

#include <new>

#include "base/free_list.hpp"
#include "core/config/settings.hpp"
#include "core/transport/shm/sealed_memory.hpp"

namespace usersmc::shm {
namespace {

using outcome = transfer::outcome;
using cause = diag::take_back_cause;

constinit free_list stream_pool{free_list::block_for<shm_stream>()};

constexpr duration hand_over_limit = 500ms;
/// An empty ring is enough, but a writer that is killed before it has let go sends a reset for its FIN.
constexpr duration time_to_let_go = 20ms;
constexpr duration close_limit = 200ms;

}  // namespace

void* shm_stream::operator new(std::size_t /*size*/) {
    if (void* block = stream_pool.take()) return block;
    throw std::bad_alloc{};
}

void shm_stream::operator delete(void* block) noexcept {
    stream_pool.give(block);
}

shm_stream::shm_stream(std::shared_ptr<link_group> group, slot_id id, tcp_end& end)
    : switching_stream{kind::shared_memory, end},
      lease_{std::move(group), id, end},
      hints_{lease_.own().futex, lease_.own().habits, lease_.peer().habits, &lease_.incoming()},
      writer_{surroundings_, lease_.outgoing()},
      reader_{surroundings_, lease_.incoming()} {
    hints = &hints_;
}

[[gnu::flatten]] transfer shm_stream::send(io_cursor& from) noexcept {
    const bool is_plain_sailing = writer_.is_open() && !has_relatives_ && !writer_.has_tail() &&
                                  (std::exchange(is_room_reserved_, false) || is_undisturbed()) &&
                                  !end_.fate.is_active() && from.left() > 0;
    if (!is_plain_sailing) [[unlikely]] {
        if (const std::optional<transfer> answer = before_send(from.left())) return *answer;
        if (writer_.has_tail() && lease_.own().has_shut_down.load() != 0) return {outcome::failed, EPIPE};
        if (writer_.has_tail()) return after_send({outcome::would_block}, from, false);
    }
    const io_cursor start = from;
    if (hints_.next_stamp.word != 0) writer_.stamp_next_send(std::exchange(hints_.next_stamp, {}));
    const transfer put = writer_.send(from);
    if (writer_.has_tail()) lane_moved();
    return after_send(put, start, from.left() == 0);
}

[[gnu::flatten]] bool shm_stream::send_at_once(std::span<const std::byte> bytes) noexcept {
    if (!writer_.is_open() || writer_.has_tail() || has_relatives_ || !is_undisturbed() ||
        end_.fate.is_active())
        return false;
    is_room_reserved_ = false;
    if (hints_.next_stamp.word != 0) writer_.stamp_next_send(std::exchange(hints_.next_stamp, {}));
    const bool has_gone = writer_.send_whole(bytes);
    if (writer_.has_tail()) lane_moved();
    const iovec sent{const_cast<std::byte*>(bytes.data()), bytes.size()};
    if (has_gone) end_.count_sent({outcome::lane, sent.iov_len}, {&sent, sent.iov_len});
    return has_gone;
}

[[gnu::flatten]] std::size_t shm_stream::receive_at_once(std::span<std::byte> room,
                                                         std::size_t least) noexcept {
    const iovec got{room.data(), reader_.read_whole(room, least)};
    if (got.iov_len > 0) end_.count_received({outcome::lane, got.iov_len}, {&got, got.iov_len});
    return got.iov_len;
}

std::size_t shm_stream::send_in_place(std::size_t most, filler fill) noexcept {
    if (has_relatives_ || !is_undisturbed() || end_.fate.is_active()) return 0;
    const std::span<std::byte> place = writer_.next_place(most);
    const iovec filled{place.data(), place.empty() ? 0 : fill(place)};
    if (filled.iov_len > 0) {
        is_room_reserved_ = false;
        end_.count_sent({outcome::lane, filled.iov_len}, {&filled, filled.iov_len});
        if (hints_.next_stamp.word != 0) writer_.stamp_next_send(std::exchange(hints_.next_stamp, {}));
        writer_.send_placed(filled.iov_len);
    }
    if (writer_.has_tail()) lane_moved();
    return filled.iov_len;
}

transfer shm_stream::room(std::size_t enough, std::size_t unit) noexcept {
    if (writer_.has_tail() && lease_.own().has_shut_down.load() != 0) return {outcome::failed, EPIPE};
    transfer space = switching_stream::room(enough, unit);
    if (space.result == outcome::lane && !writer_.prepare(std::min(space.count, std::max(enough, unit)))) {
        lane_moved();
        space = switching_stream::room(enough, unit);
    }
    is_room_reserved_ = space.result == outcome::lane && enough <= lane_piece;
    return space;
}

[[gnu::flatten]] transfer shm_stream::receive(io_cursor& into, bool peek) noexcept {
    const io_cursor start = into;
    const transfer ahead{outcome::lane, reader_.read_ahead(into, peek)};
    if (ahead.count == 0) return receive_slowly(into, peek);
    if (!peek) end_.count_received(ahead, start);
    if (!reader_.is_frozen() || into.left() == 0) [[likely]]
        return ahead;
    const transfer rest = receive_slowly(into, peek);
    return rest.has_moved() ? transfer{outcome::lane, ahead.count + rest.count} : ahead;
}

[[gnu::noinline]] transfer shm_stream::receive_slowly(io_cursor& into, bool peek) noexcept {
    if (!follow_peer()) return {outcome::use_tcp};
    before_receive();
    const io_cursor start = into;
    transfer got{outcome::use_tcp};
    if (!reader_.is_closed()) {
        const holders_lock alone = exclude_relatives(true);
        if (refuses_bytes()) reader_.refuse_more();
        const bool has_ended = knows_of_end();
        const bool was_ahead = reader_.awaits_repeats();
        got = reader_.receive(into, peek);
        if (got.result == outcome::would_block && has_ended) got = {outcome::end};
        if (!was_ahead) publish_written();
        const std::size_t of_tcps =
            got.result == outcome::tcp || reader_.is_frozen() ? got.count : got.from_tcp;
        if (got.has_moved() && !peek && of_tcps > 0) lease_.own().tcp_position.fetch_add(of_tcps);
        end_.drops_bytes = end_.drops_bytes || reader_.awaits_repeats();
        if (is_served && !was_ahead && reader_.awaits_repeats()) end_.request_service();
    }
    if (got.result == outcome::use_tcp && has_shown_end_) got = {outcome::end};
    got = after_receive(got, start, peek);
    // The socket may have ended just now.
    if (got.result == outcome::use_tcp) follow_peer();
    return got;
}

void shm_stream::publish_written() noexcept {
    if (reader_.awaits_repeats())
        lease_.own().tcp_written.store(static_cast<std::uint32_t>(end_.socket.total_written()));
}

/// Whether the reset that our repeats drew has cost bytes of the peer's.
bool shm_stream::is_cut_short() noexcept {
    if (lease_.outgoing().repeats_due.load() == 0) return false;
    const std::uint64_t in_ring = look_receiving().available - end_.socket.unread();
    // These count even if the socket's end has closed the lane.
    const std::uint64_t read_ahead = lease_.incoming().repeats_due.load();
    const auto in_reach = static_cast<std::uint32_t>(end_.socket.total_received() +
                                                     (reader_.is_closed() ? 0 : in_ring) + read_ahead);
    return static_cast<std::int32_t>(lease_.peer().tcp_written.load() - in_reach) > 0;
}

/// Until our repeats have arrived, a holder of the peer's socket can get ahead of them, and they then draw a
/// reset if it ends.
bool shm_stream::may_yet_be_read_ahead() noexcept {
    const bool is_on_its_way =
        writer_.repeats_end() > 0 && lease_.peer().left.load() != connection_end::has_left &&
        end_.socket.total_acknowledged() < writer_.repeats_end() && !end_.socket.is_dead();
    return is_on_its_way || lease_.outgoing().repeats_due.load() != 0;
}

bool shm_stream::knows_of_end() noexcept {
    return reader_.is_frozen() && lease_.peer().has_shut_down.load() == connection_end::after_tail &&
           surroundings_.may_run_ahead();
}

receive_view shm_stream::look_receiving(bool is_brief) noexcept {
    if (reader_.is_closed() || (is_brief && reader_.is_merely_offered())) return {};
    const holders_lock alone = exclude_relatives(true);
    if (refuses_bytes()) reader_.refuse_more();
    const auto [state, available] = reader_.look();
    const bool has_ended = knows_of_end();
    has_shown_end_ = has_shown_end_ || (has_ended && available == 0);
    return {.state = state, .available = available, .ended = has_ended, .stamp = reader_.oldest_stamp()};
}

send_view shm_stream::look_sending(bool exact) noexcept {
    if (writer_.is_open() && (has_relatives_ || writer_.has_tail() || writer_.is_withdrawn()))
        take_back(cause::reader_asked);
    const std::size_t unread = writer_.unread(exact);
    if (writer_.is_open()) return {lane_state::open, unread, writer_.capacity(), writer_.tail()};
    return {lane_phase::is_offer(writer_.offer()) ? lane_state::changing : lane_state::closed};
}

/// No relative holds the socket now.
void shm_stream::begin_lane() noexcept {
    if (writer_.is_open() && has_relatives_) return;
    if (reader_.is_closed()) {
        has_relatives_ = false;
        lease_.own().has_relatives.store(0);
        end_.sharers.set_mark(holders::put_right, false);
    }
    // In this order, bytes that arrive meanwhile count as read, which errs towards a clean end.
    const std::size_t unread = end_.socket.unread();
    const std::uint64_t ahead = reader_.awaits_repeats() ? lease_.incoming().repeats_due.load() : 0;
    lease_.own().tcp_position.store(end_.socket.total_received() - unread + ahead);
    lease_.own().aborts.store(end_.socket.program_aborts() ? 1 : 0);
    if (!end_.socket.can_send()) lease_.own().has_shut_down.store(1);
}

bool shm_stream::accept_offer(std::size_t unsent) noexcept {
    if (!is_undisturbed() || cannot_grow_ || (has_relatives_ && !reader_.is_closed())) return false;
    if (unsent > 0 && (is_path_in_doubt() || !writer_.reader_has_received(unsent))) {
        writer_.ask_for_acknowledgement();
        return false;
    }
    const std::uint64_t offer = writer_.offer();
    if (!lane_phase::is_offer(offer) || !lease_.take_peers_ring(lane_phase::ring_of(offer), obstacle_))
        return false;
    begin_lane();
    if (writer_.open(offer, lease_.peers_ring(), config::current().send_ring)) return true;
    lease_.close_peers_ring();
    return false;
}

void shm_stream::take_back(cause why) noexcept {
    if (!writer_.is_open()) return;
    const holders_lock alone = exclude_relatives(true);
    const bool had_tail = writer_.has_tail();
    const bool is_unasked = !had_tail && !writer_.is_withdrawn();
    const std::uint64_t on_lane = end_.outgoing.on_lane;
    const bool is_dead = is_unasked && lease_.has_peer_died();
    writer_.take_back(why);
    if (is_dead && (writer_.has_tail() || end_.outgoing.on_lane != on_lane)) peer_left_unread_ = true;
    if (writer_.has_tail() && !had_tail) lane_moved();
}

bool shm_stream::offer() noexcept {
    if (!is_undisturbed() || (has_relatives_ && writer_.is_open())) return false;
    const std::optional<ring_id> ring = lease_.take_own_ring(obstacle_);
    tell_refusal();
    if (!ring) return false;
    begin_lane();
    reader_.offer(*ring, lease_.own_ring());
    return true;
}

void shm_stream::tell_refusal() noexcept {
    const bool is_stuck = !end_.has_switched && lease_.own_ring().empty();
    const diag::reason why = diag::off_switch::is_off() ? diag::reason::switched_off
                             : is_stuck                 ? obstacle_
                                                        : diag::reason::none;
    std::atomic<std::uint32_t>& told = lease_.incoming().refusal;
    if (told.load() == diag::code_of(why)) return;
    if (end_.report.why() == diag::reason::memory_cap) end_.report.resumed();
    if (why == diag::reason::memory_cap && end_.report.why() == diag::reason::none)
        end_.report.fell_back(why, "no lane could be opened");
    told.store(diag::code_of(why));
    lease_.call_peers_control_thread();
}

void shm_stream::follow_refusal() noexcept {
    const diag::reason own = end_.report.why();
    if ((own != diag::reason::none && own != diag::reason::peer_declined) || end_.sharers.was_given_up())
        return;
    const std::uint32_t code = lease_.outgoing().refusal.load();
    if (code != 0)
        end_.report.fell_back(diag::reason::peer_declined, diag::name_of(diag::reason{code}), code);
    if (code == 0 && own != diag::reason::none) end_.report.resumed();
}

void shm_stream::withdraw() noexcept {
    if (!reader_.withdraw()) return;
    withdrawn_at_ = clock_now();
    lease_.call_peers_control_thread();
}

bool shm_stream::awaits_nothing() noexcept {
    const holders_lock alone = exclude_relatives(!reader_.is_closed());
    return reader_.awaits_nothing();
}

void shm_stream::arm(unsigned wanted, bell_id bell, bool is_on) noexcept {
    if (is_on) {
        const std::uint64_t bit = lease_.bit_for(bell);
        if ((wanted & events::incoming) != 0) lease_.incoming().reader_bells.fetch_or(bit);
        if ((wanted & events::writable) != 0) writer_.arm(bit);
        return;
    }
    // The futex and the control thread may stand for other waiters too.
    if (bell <= control_bell || bell >= max_bells || lease_.is_alone()) return;
    const auto clear = [bit = std::uint64_t{1} << bell](std::atomic<std::uint64_t>& armed) {
        if ((armed.load() & bit) != 0) armed.fetch_and(~bit);
    };
    if ((wanted & events::incoming) != 0) clear(lease_.incoming().reader_bells);
    if ((wanted & events::writable) != 0) clear(lease_.outgoing().writer_bells);
}

/// The verdict is made only when the socket ends, since until then an heir of the peer's may put things
/// right.
bool shm_stream::follow_absent_peer() noexcept {
    take_back(cause::peer_gone);
    withdraw();
    connection_end& peer = lease_.peer();
    const bool has_gone = lease_.has_peer_ended() || peer.left.load() != 0;
    // It may have been killed between a change and the wake that it owed for it.
    if (has_gone && !std::exchange(has_seen_peer_go_, true)) end_.wake();
    const bool is_undecided = has_gone && !is_breached_ && !end_.fate.is_active();
    const bool may_hide_reset = peer_left_unread_ && peer.has_shut_down.load() == 0;
    const bool has_ended = is_undecided && (may_hide_reset ? end_.socket.ended() : end_.socket.is_dead());
    const bool hides_reset = may_hide_reset && peer.has_relatives.load() == 0;
    const bool hides_end =
        lease_.incoming().resets_on_death.load() != 0 || lease_.outgoing().repeats_due.load() != 0;
    if (is_undecided) {
        // Those who sleep on the lane alone must now watch the socket, which may end only later.
        if (std::exchange(socket_may_mislead_, hides_reset || hides_end) != socket_may_mislead_) end_.wake();
    }
    if (has_ended && (hides_reset || (hides_end && end_.socket.is_dead()))) {
        // Two FINs end a socket as well, and the peer may then be alive and have bytes yet to read.
        const bool is_orderly = peer.has_shut_down.load() != 0 && lease_.own().has_shut_down.load() != 0 &&
                                end_.socket.unsent() == 0;
        // Not the acknowledged bytes: a reset takes the place of a delayed acknowledgement.
        const bool left_unread = end_.socket.total_transmitted() > peer.tcp_position.load();
        const bool resets =
            hides_reset || is_cut_short() || (!is_orderly && (left_unread || peer.aborts.load() != 0));
        // It may have been a relative that shut the socket down, and the socket can no longer tell.
        if (lease_.own().has_shut_down.load() != 0) end_.outgoing.is_shut_down = true;
        resets ? end_.fate.fail(ECONNRESET) : end_.fate.end_cleanly();
        end_.wake();
    }
    const auto is_awaited = [&] { return socket_may_mislead_ || hides_end || may_yet_be_read_ahead(); };
    const bool has_closed = !writer_.is_open() && look_receiving().state == lane_state::closed;
    if (has_closed && (end_.fate.is_active() || is_breached_ || !is_awaited())) finish(false);
    return !is_over;
}

void shm_stream::follow_fork() noexcept {
    const bool is_put_right = end_.sharers.has_mark(holders::put_right);
    if (!lease_.is_alone() && !end_.sharers.is_shared() && !is_put_right) return;
    has_relatives_ = true;
    is_room_reserved_ = false;
    reader_.share();
    writer_.share();
    end_.sharers.set_mark(holders::put_right, true);
    lease_.own().has_relatives.store(1);
    if (is_put_right) end_.socket.forget_probing();
    take_back(cause::fork);
    end_.socket.probe_path(false);
    leave(cause::fork, true);
}

void shm_stream::notify(notice news) noexcept {
    switch (news.what) {
        case notice::kind::is_being_inherited:
            return lease_.keep_for_child();
        case notice::kind::inherited:
            lease_.go_on_in_child();
            is_served = false;
            // The slot may be another connection's by now.
            is_over = end_.sharers.was_given_up();
            return is_over ? void() : follow_fork();
        case notice::kind::forked:
            return follow_fork();
        case notice::kind::control_plane_ends:
            lease_.go_on_without_control_plane();
            is_served = false;
            return leave(cause::link_lost, true);
        case notice::kind::received_on_tcp:
            if (news.value > 0) lease_.own().tcp_position.fetch_add(news.value);
            break;
        case notice::kind::sent_on_tcp:
            if (!is_over) publish_written();
            break;
        case notice::kind::options_changed:
            lease_.own().aborts.store(end_.socket.program_aborts() ? 1 : 0);
            break;
        default:
            break;
    }
    switching_stream::notify(news);
}

stream_status shm_stream::status(bool exact) noexcept {
    stream_status now = switching_stream::status(exact);
    if (!is_over && lease_.outgoing().refusal.load() == diag::code_of(diag::reason::switched_off))
        now.has_missed_offer = true;
    now.wakes_by_futex =
        !is_over && lease_.is_alone() && !reader_.is_frozen() && !writer_.has_tail() && !socket_may_mislead_;
    now.awaits_repeats = !is_over && (reader_.awaits_repeats() || lease_.outgoing().repeats_due.load() != 0);
    return now;
}

directions shm_stream::shut_down(directions which) noexcept {
    const directions put_off = switching_stream::shut_down(which);
    if (is_over || !which.sending) return put_off;
    const holders_lock alone = exclude_relatives(put_off.sending);
    if (put_off.sending || lease_.own().has_shut_down.load() == 0)
        lease_.own().has_shut_down.store(put_off.sending ? connection_end::after_tail : 1);
    // A relative may have sent the tail a moment ago, and the reader may have read it all from the ring.
    if (put_off.sending) writer_.take_back(cause::shutdown);
    if (put_off.sending) surroundings_.wake_peer(lease_.outgoing().reader_bells.exchange(0));
    return put_off;
}

std::optional<instant> shm_stream::settle(purpose why, instant began) noexcept {
    if (why == purpose::fork || !follow_peer()) return std::nullopt;
    if (why == purpose::hand_over) return settle_for_hand_over(began);
    if (!reader_.awaits_repeats() || look_receiving().available > 0 || !reader_.awaits_repeats())
        return std::nullopt;
    // Repeats draw a reset from a closed socket. A peer in the group knows what that stands for, but it would
    // also destroy what we have queued.
    const connection_end& peer = lease_.peer();
    const bool is_harmless = lease_.own().left.load() == 0 && peer.left.load() == 0 &&
                             peer.has_relatives.load() == 0 && end_.socket.unsent() == 0;
    const instant now = clock_now();
    if (is_harmless || end_.socket.is_dead() || now >= began + close_limit) return std::nullopt;
    // A relative that drops them first leaves no event for us.
    return end_.sharers.is_shared() ? now + 1ms : began + close_limit;
}

std::optional<instant> shm_stream::settle_for_hand_over(instant began) noexcept {
    const bool is_pinned = end_.pinned_for != diag::reason::none;
    const instant now = clock_now();
    const bool has_tail = look_sending(false).tail > 0;
    bool is_settled = false;
    {
        const holders_lock alone = exclude_relatives(!reader_.is_closed());
        is_settled = reader_.is_settled() && !has_tail;
    }
    if (is_settled && reader_.writer_holds_lane() && now < withdrawn_at_ + time_to_let_go)
        return withdrawn_at_ + time_to_let_go;
    if (is_settled && is_pinned) finish(false);
    // A dead writer cannot flush. Its bytes stay ours to read, and any other holder gets its reset.
    if (is_settled || (end_.fate.is_active() && !has_tail)) return std::nullopt;
    if (now < began + hand_over_limit) return began + hand_over_limit;
    // A writer flushes nothing but the program's bytes, however late it does; but these two would corrupt.
    if (is_pinned && has_tail) writer_.give_up_tail();
    if (is_pinned && (has_tail || reader_.awaits_repeats())) end_.reset();
    return std::nullopt;
}

instant shm_stream::serve(instant now) noexcept {
    if (is_over || lease_.is_alone()) return never;
    look_sending(false);
    lease_.serve_group();
    tell_refusal();
    follow_refusal();
    // Nobody waits for a pin that the control thread made, or that has been given up on.
    if (end_.pinned_for != diag::reason::none && follow_peer()) settle_for_hand_over(now);
    const instant next = switching_stream::serve(now);
    return is_over ? next : std::min(next, drop_repeats(now));
}

/// They fill the socket, and the writer would wait for room although the program has read everything.
instant shm_stream::drop_repeats(instant now) noexcept {
    if (reader_.awaits_repeats()) look_receiving();
    if (!reader_.awaits_repeats()) return never;
    return now + std::clamp<duration>(end_.socket.silence() / 4, 1ms, 50ms);
}

void shm_stream::abort_on_close() noexcept {
    lease_.own().aborts.store(1);
    if (end_.pinned_for != diag::reason::none) return end_.socket.reset_on_close();
    // Before the withdrawal, or the peer's take-back could meet the reset and use up its program's error.
    end_.socket.abort();
}

/// A tail stays in the ring, where our reader finds it once the hidden SO_LINGER has ended the socket.
void shm_stream::detach(bool /*closing*/) noexcept {
    hints = nullptr;
    follow_refusal();
    lease_.leave(end_.sharers.is_shared() ? std::optional{end_.sharers.watch()} : std::nullopt);
}

void shm_stream::surroundings::wake_peer(std::uint64_t bells) const noexcept {
    const instant start = clock_now();
    owner.lease_.wake_peer(bells);
    // A coarse clock may not have moved.
    owner.hints_.waking_time += std::max<duration>(clock_now() - start, 1ns);
}

bool shm_stream::surroundings::may_run_ahead() const noexcept {
    return owner.end_.sharers.escape_reason() == diag::reason::none &&
           !owner.end_.upgrade.has_blind_watcher();
}

void shm_stream::surroundings::ring_released() const noexcept {
    ++owner.end_.incoming.closed_lanes;
    owner.lease_.close_own_ring(owner.has_relatives_ || owner.lease_.peer().has_relatives.load() != 0);
}

bool shm_stream::surroundings::populate(std::span<std::byte> bytes) const noexcept {
    owner.cannot_grow_ = !shm::populate(bytes);
    if (owner.cannot_grow_) owner.obstacle_ = diag::reason::memory;
    return !owner.cannot_grow_;
}

void shm_stream::surroundings::lost_order() const noexcept {
    tcp().abort();
    owner.reset_for_order("the peer");
}

void shm_stream::surroundings::took_back(cause why, std::size_t count) const noexcept {
    owner.lease_.close_peers_ring();
    owner.publish_written();
    if (owner.lease_.own().has_shut_down.load() == connection_end::after_tail)
        owner.end_.socket.shut_down(SHUT_WR);
    // What that reset stands for is for follow_absent_peer to say.
    if (owner.lease_.outgoing().repeats_due.load() != 0 && !owner.is_undisturbed())
        owner.end_.socket.take_used_error();
    owner.took_back(why, count);
}

void shm_stream::surroundings::breached() const noexcept {
    owner.is_breached_ = true;
    owner.obstacle_ = diag::reason::peer_protocol_error;
    tcp().abort();
    owner.lane_moved();
}

}  // namespace usersmc::shm
