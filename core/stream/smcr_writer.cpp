#include "core/stream/smcr_writer.hpp"

#include "core/stream/ring.hpp"

namespace usersmc {

bool smcr_writer::has_offer(const peer_news& peer) const noexcept {
    return !open_ && peer.lane.offer_stands && peer.lane.offer != mine_.lane.answer &&
           peer.consumed == mine_.produced && !peer.has_left() && !peer.lost;
}

bool smcr_writer::must_take_back(const peer_news& peer) const noexcept {
    return open_ && (has_tail() || !peer.lane.offer_stands || peer.lane.offer != offer_ || peer.has_left() ||
                     peer.lost);
}

std::size_t smcr_writer::unread(const peer_news& peer) const noexcept {
    return has_tail() ? capacity() : open_ ? mine_.produced - peer.consumed : 0;
}

bool smcr_writer::open(const peer_news& peer, tcp_port& tcp, std::span<std::byte> ring,
                       std::size_t window) noexcept {
    if (!has_offer(peer) || ring.empty()) return false;
    ring_ = ring;
    capacity_ = lane_capacity{window};
    tcp.reset_on_death(true);
    tcp_position_ = tcp.total_acknowledged();
    offer_ = peer.lane.offer;
    mine_.lane.writes_grown = peer.lane.offers_grown;
    start_ = mine_.produced;
    open_ = true;
    return true;
}

std::size_t smcr_writer::write(const peer_news& peer, io_cursor& from) noexcept {
    const std::size_t count = room_for(peer, from.left());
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

std::optional<std::size_t> smcr_writer::take_back(const peer_news& peer, tcp_port& tcp) noexcept {
    if (!has_tail()) {
        resume_at_ = peer.consumed;
        const bool is_marked = !peer.has_left() && resume_at_ > start_;
        tail_ = mine_.produced - resume_at_ + (is_marked ? smcr_marker::size : 0);
        mine_.lane.open = mine_.writer_blocked = false;
    }
    if (has_tail()) flush(tcp);
    mine_.lane.has_tail = has_tail();
    if (has_tail()) return std::nullopt;
    // Only now: a death in mid-flush must not look like the end of the stream.
    tcp.reset_on_death(false);
    open_ = false;
    answer_withdrawal(peer);
    return mine_.produced - resume_at_;
}

void smcr_writer::flush(tcp_port& tcp) noexcept {
    smcr_marker::bytes marker = smcr_marker::encode(first_byte_, resume_at_);
    const std::size_t count = mine_.produced - resume_at_;
    const auto [first, second] = ring_stretches(ring_, resume_at_, count);
    const std::array<iovec, 3> parts{
        {{marker.data(), marker.size()}, {first.data(), first.size()}, {second.data(), second.size()}}};
    io_cursor bytes{parts.data(), marker.size() + count};
    bytes.skip(bytes.left() - tail_);
    const bool is_over = tcp.flush(bytes) || !tcp.can_send();
    // Another holder has shut the socket down, and its FIN would make a short stream look whole.
    if (is_over && bytes.left() > 0 && !tcp.is_dead()) tcp.abort();
    tail_ = is_over ? 0 : bytes.left();
}

void smcr_writer::answer_withdrawal(const peer_news& peer) noexcept {
    if (!open_ && !peer.lane.offer_stands) mine_.lane.answer = peer.lane.offer;
}

}  // namespace usersmc
