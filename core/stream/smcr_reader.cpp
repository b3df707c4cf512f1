#include "core/stream/smcr_reader.hpp"

#include <cerrno>

#include "core/stream/ring.hpp"
#include "core/stream/smcr_marker.hpp"

namespace usersmc {
namespace {

std::size_t discard(tcp_port& tcp, std::size_t count) noexcept {
    if (count == 0) return 0;
    io_cursor nowhere = io_cursor::discarding(count);
    return static_cast<std::size_t>(std::max(0L, tcp.receive(nowhere, false)));
}

}  // namespace

bool smcr_reader::spoils_socket() const noexcept {
    return phase_ == phase::cut_short ||
           (phase_ >= phase::open && mine_.consumed != replay_.value_or(start_));
}

std::size_t smcr_reader::in_ring(const peer_news& peer) const noexcept {
    // The peer may claim to have filled another ring than the one that was offered.
    return phase_ >= phase::open ? std::min<std::size_t>(peer.produced - mine_.consumed, ring_.size()) : 0;
}

bool smcr_reader::offer(const peer_news& peer, tcp_port& tcp, std::span<std::byte> ring) noexcept {
    if (!rests(peer) || peer.has_left() || peer.lost) return false;
    const std::uint64_t received = tcp.total_received();
    tcp_position_ = received - tcp.unread();
    // The two counts belong together only if nothing arrived between them.
    if (tcp.total_received() != received || tcp.ended()) return false;
    // What the last lane left in the ring has come on TCP.
    start_ = mine_.consumed = peer.produced;
    ring_ = ring;
    ++mine_.lane.offer;
    mine_.lane.offer_stands = true;
    replay_.reset();
    phase_ = phase::offered;
    return true;
}

void smcr_reader::withdraw() noexcept {
    mine_.lane.offer_stands = false;
}

smcr_reader::view smcr_reader::look(const peer_news& peer, tcp_port& tcp, bool must_leave) noexcept {
    follow(peer, tcp);
    // Only here: a receive may be for bytes that a peek has just shown.
    const bool is_left_to_tcp = phase_ == phase::ending && replay_ == mine_.consumed &&
                                !mine_.lane.offer_stands &&
                                (must_leave || (!peer.lane.open && !peer.lane.has_tail));
    if (is_left_to_tcp) close();
    if (is_closed()) return {};
    if (phase_ == phase::offered) return {lane_state::changing, tcp.unread()};
    const bool steady = phase_ == phase::open && ahead_ == 0;
    return {steady ? lane_state::open : lane_state::changing, ahead_ + in_ring(peer),
            phase_ == phase::cut_short};
}

transfer smcr_reader::receive(const peer_news& peer, tcp_port& tcp, io_cursor& into, bool peek) noexcept {
    follow(peer, tcp);
    if (is_closed()) return {transfer::outcome::use_tcp};
    if (phase_ == phase::offered) return read_socket(tcp, into, peek);

    std::size_t from_tcp = 0;
    if (ahead_ > 0) {
        io_cursor front = into.first(ahead_);
        const transfer got = read_socket(tcp, front, peek);
        if (got.result != transfer::outcome::tcp) return got;
        from_tcp = got.count;
        into.skip(from_tcp);
        const bool all = from_tcp == ahead_;
        if (!peek) ahead_ -= from_tcp;
        if (!all) return got;
    }
    const std::size_t count = std::min(into.left(), in_ring(peer));
    const auto [first, second] = ring_stretches(ring_, mine_.consumed, count);
    into.fill_from(first);
    into.fill_from(second);
    if (!peek) mine_.consumed += count;
    if (from_tcp + count > 0) return {transfer::outcome::lane, from_tcp + count, from_tcp};
    if (phase_ == phase::cut_short && in_ring(peer) == 0) return report_cut(tcp);
    return {transfer::outcome::would_block};
}

void smcr_reader::follow(const peer_news& peer, tcp_port& tcp) noexcept {
    if (phase_ == phase::offered) follow_offer(peer);
    if (phase_ == phase::open) {
        const bool expected = !peer.lane.open || !mine_.lane.offer_stands || peer.has_left() || peer.lost;
        if (expected || (stirred_ && (tcp.unread() > ahead_ || tcp.ended()))) phase_ = phase::ending;
        stirred_ = false;
    }
    if (phase_ == phase::ending) follow_replay(peer, tcp);
}

// Until a byte of the ring has been consumed no marker can follow, so the lane may be dropped at any time.
void smcr_reader::follow_offer(const peer_news& peer) noexcept {
    if (peer.lane.answer != mine_.lane.offer) {
        if (!mine_.lane.offer_stands || peer.has_left() || peer.lost) close();
    } else if (peer.produced == start_ || peer.lane.tcp_position < tcp_position_) {
        // Refused; or taken back already, and we have been reading its bytes from TCP.
        close();
    } else {
        ahead_ = peer.lane.tcp_position - tcp_position_;
        first_byte_ = ring_stretches(ring_, start_, 1).first.front();
        // Whatever the socket showed while we were offering has not been looked into.
        stirred_ = true;
        phase_ = phase::open;
    }
}

void smcr_reader::follow_replay(const peer_news& peer, tcp_port& tcp) noexcept {
    // Asked first, so that the count is final if the socket has ended.
    const bool ended = tcp.ended();
    const std::size_t in_socket = tcp.unread();
    std::size_t waiting = in_socket - std::min(in_socket, ahead_);
    if (!replay_ && waiting > 0 && !locate_replay(tcp, waiting)) {
        tcp.abort();
        ahead_ = 0;
        phase_ = phase::cut_short;
        return;
    }
    if (replay_) {
        const std::size_t repeats = discard(tcp, std::min<std::uint64_t>(waiting, mine_.consumed - *replay_));
        *replay_ += repeats;
        waiting -= repeats;
    }
    // The ring serves until the socket has as much, so that what a peek has shown never shrinks.
    if (replay_ == mine_.consumed && waiting >= in_ring(peer)) {
        close();
    } else if (ended) {
        ends_in_ring_ = peer.done_writing && in_socket >= ahead_;
        phase_ = phase::cut_short;
    }
}

/// Finds where the `waiting` bytes resume, and takes a marker off them. False if they make no sense.
bool smcr_reader::locate_replay(tcp_port& tcp, std::size_t& waiting) noexcept {
    if (mine_.consumed == start_) {
        replay_ = start_;
        return true;
    }
    smcr_marker::bytes front{};
    const iovec part{front.data(), front.size()};
    io_cursor into{&part, front.size()};
    const long seen = tcp.receive(into, true);
    if (seen > 0 && front[0] == first_byte_) {
        replay_ = start_;
    } else if (waiting >= front.size() && seen == static_cast<long>(front.size())) {
        const auto resume_at = smcr_marker::decode(first_byte_, front);
        if (!resume_at || *resume_at <= start_ || *resume_at > mine_.consumed) return false;
        waiting -= discard(tcp, front.size());
        replay_ = resume_at;
    }
    return true;
}

transfer smcr_reader::read_socket(tcp_port& tcp, io_cursor& into, bool peek) noexcept {
    const long result = tcp.receive(into, peek);
    if (result > 0) {
        if (!peek) tcp_position_ += static_cast<std::uint64_t>(result);
        return {transfer::outcome::tcp, static_cast<std::size_t>(result)};
    }
    if (result == -EAGAIN) return {transfer::outcome::would_block};
    const bool lane_had_bytes = phase_ != phase::offered;
    close();
    if (result == 0 && !lane_had_bytes) return {transfer::outcome::end};
    return {transfer::outcome::failed, static_cast<std::size_t>(result == 0 ? ECONNRESET : -result)};
}

/// Takes the socket's own error, if it has one, so that the program meets a single failure.
transfer smcr_reader::report_cut(tcp_port& tcp) noexcept {
    discard(tcp, tcp.unread());
    io_cursor nowhere = io_cursor::discarding(1);
    const long result = tcp.receive(nowhere, false);
    close();
    if (ends_in_ring_) return {transfer::outcome::end};
    return {transfer::outcome::failed,
            static_cast<std::size_t>(result == -ETIMEDOUT ? ETIMEDOUT : ECONNRESET)};
}

void smcr_reader::close() noexcept {
    mine_.lane.offer_stands = false;
    ahead_ = 0;
    phase_ = phase::closed;
}

}  // namespace usersmc
