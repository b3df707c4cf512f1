#include "core/stream/smcr_writer.hpp"

#include "core/stream/ring.hpp"
#include "core/stream/smcr_marker.hpp"

namespace usersmc {

smcr_writer::smcr_writer(stream_state& mine, std::span<std::byte> ring, std::size_t peer_ring_size) noexcept
    : mine_{mine}, ring_{ring}, limit_{std::min(ring.size(), peer_ring_size)} {}

bool smcr_writer::has_offer(const peer_news& peer) const noexcept {
    return !open_ && peer.lane.offer_stands && peer.lane.offer != mine_.lane.answer &&
           peer.consumed == mine_.produced && !peer.has_left() && !peer.lost;
}

bool smcr_writer::must_take_back(const peer_news& peer) const noexcept {
    return open_ && (!peer.lane.offer_stands || peer.lane.offer != offer_ || peer.has_left() || peer.lost);
}

std::size_t smcr_writer::unread(const peer_news& peer) const noexcept {
    return open_ ? mine_.produced - peer.consumed : 0;
}

bool smcr_writer::open(const peer_news& peer, tcp_port& tcp) noexcept {
    if (!has_offer(peer)) return false;
    capacity_ = lane_capacity{std::min(limit_, tcp.sure_capacity())};
    if (capacity() == 0) return false;
    tcp.reset_on_death(true);
    tcp_position_ = tcp.total_acknowledged();
    offer_ = peer.lane.offer;
    start_ = mine_.produced;
    open_ = true;
    return true;
}

std::size_t smcr_writer::write(const peer_news& peer, io_cursor& from) noexcept {
    const std::size_t count = capacity_.fit(from.left(), unread(peer));
    mine_.writer_blocked = count < from.left();
    if (count == 0) return 0;
    const auto [first, second] = ring_stretches(ring_, mine_.produced, count);
    from.copy_to(first);
    from.copy_to(second);
    if (mine_.produced == start_) {
        first_byte_ = first.front();
        mine_.lane.answer = offer_;
        mine_.lane.open = true;
        mine_.lane.tcp_position = tcp_position_;
    }
    mine_.produced += count;
    return count;
}

std::size_t smcr_writer::take_back(const peer_news& peer, tcp_port& tcp) noexcept {
    const std::size_t count = unread(peer);
    smcr_marker::bytes marker = smcr_marker::encode(first_byte_, peer.consumed);
    const std::size_t marker_size = !peer.has_left() && peer.consumed > start_ ? marker.size() : 0;
    const auto [first, second] = ring_stretches(ring_, peer.consumed, count);
    const std::array<iovec, 3> parts{
        {{marker.data(), marker_size}, {first.data(), first.size()}, {second.data(), second.size()}}};
    io_cursor bytes{parts.data(), marker_size + count};
    if (bytes.left() > 0 && !tcp.flush(bytes) && !tcp.is_dead()) tcp.abort();
    // Only now: a death in mid-flush must not look like the end of the stream.
    tcp.reset_on_death(false);
    open_ = false;
    mine_.lane.open = false;
    mine_.writer_blocked = false;
    answer_withdrawal(peer);
    return count;
}

void smcr_writer::answer_withdrawal(const peer_news& peer) noexcept {
    if (!open_ && !peer.lane.offer_stands) mine_.lane.answer = peer.lane.offer;
}

}  // namespace usersmc
