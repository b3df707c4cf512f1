#include "core/transport/smcr/link/cdc_session.hpp"

#include <utility>

#include "core/stream/ring.hpp"
#include "core/transport/smcr/link/cdc_mapping.hpp"

namespace usersmc::link {
namespace {

/// A header and a body in two calls go out at once; a longer run with no word from the peer is a stream.
constexpr unsigned writes_before_gathering = 2;

/// Whether the two differ in something that the other end must hear at once.
bool differ_notably(stream_state one, const stream_state& other) noexcept {
    one.produced = other.produced;
    one.consumed = other.consumed;
    one.writer_blocked = other.writer_blocked;
    one.wants_receipts = other.wants_receipts;
    return one != other;
}

}  // namespace

void cdc_session::bind(std::uint32_t peer_token, std::size_t peer_size, bool peer_is_kernel) noexcept {
    may_carry_bytes_ = !peer_is_kernel;
    peer_token_ = peer_token;
    peer_size_ = static_cast<std::uint32_t>(peer_size);
}

bool cdc_session::is_finished() const noexcept {
    return peer_.has_left() && told_.has_left() && completed_ == sequence_ && !must_post_;
}

void cdc_session::tell(const stream_state& mine) noexcept {
    mine_ = mine;
}

void cdc_session::request_consumer_cursor() noexcept {
    if (!asked_for_cursor_ && peer_.consumed != told_.produced) asks_for_cursor_ = true;
}

stream_state cdc_session::next_to_tell() const noexcept {
    stream_state next = mine_;
    // Nobody reads the element of a peer that has left, and an abort drops what was still to go.
    const bool stopped = peer_.has_left() || mine_.aborted;
    next.produced = stopped ? told_.produced : std::min(mine_.produced, peer_.consumed + target_size());
    // The last word of a lost session comes with no writes, so it vouches only for bytes ahead of it.
    if (peer_.lost) next.produced = std::max(posted_, peer_.delivered);
    if (next.produced < mine_.produced && !stopped) {
        next.writer_blocked = true;
        next.urgent_pending = mine_.urgent_present;
        next.urgent_present = next.done_writing = next.closed = false;
    }
    return next;
}

bool cdc_session::owes_consumer_cursor() const noexcept {
    const std::uint64_t untold = mine_.consumed - told_.consumed;
    if (untold == 0 || peer_.has_left()) return false;
    // After urgent data, the peer sends nothing until it has all been read.
    if (told_.consumed < peer_.urgent_end && mine_.consumed >= peer_.urgent_end) return true;
    // The writer may be able to use only a part of the ring.
    const std::size_t window = peer_.lane.writes_grown ? size_of_order(peer_.lane.window_order)
                                                       : receive_ring_.size() >> peer_.lane.first_halvings;
    if (!peer_.writer_blocked) return untold >= window / 4;
    return untold >= window / 8 || mine_.consumed == peer_.produced;
}

bool cdc_session::has_work() const noexcept {
    if (!is_bound()) return false;
    if (peer_.lost) return mine_.aborted && !told_.aborted;
    if (must_post_ || asks_for_cursor_ || owes_consumer_cursor()) return true;
    const stream_state next = next_to_tell();
    if (differ_notably(next, told_) || (next.writer_blocked && !told_.writer_blocked)) return true;
    const std::uint64_t waiting = next.produced - told_.produced;
    const std::size_t batch =
        std::min(send_ring().size(), target_size()) / (mine_.lane.writes_grown ? 32 : 4);
    return waiting > 0 && (!gathering_behind_ || waiting >= batch);
}

post_result cdc_session::post(send_queue& queue, const routes& ways) noexcept {
    if (must_validate_) {
        const post_result result =
            transmit(queue, {}, {.sequence = completed_, .failover_validation = true}, 0, {}, false);
        must_validate_ = result != post_result::posted;
        return result;
    }
    const stream_state next = next_to_tell();
    std::uint64_t at = peer_.has_left() ? next.produced : std::max(posted_, peer_.delivered);
    const std::size_t count = next.produced - std::min(at, next.produced);
    const std::size_t carried = may_carry_bytes_ && count <= cdc::most_carried ? count : 0;
    at += carried;
    const route& keys = next.lane.writes_grown ? ways.grown : ways.first;
    if (at < next.produced && !keys.to) {
        lose();
        return post_result::busy;
    }
    // The smaller ring divides the larger, so bytes that fit in both are cut at most once.
    const std::size_t period = std::min(send_ring().size(), target_size());
    std::array<write_request, 2> writes;
    std::size_t used = 0;
    while (at < next.produced) {
        const auto size = static_cast<std::uint32_t>(std::min(next.produced - at, period - at % period));
        writes[used++] = {{keys.from.key, keys.from.address + at % send_ring().size()},
                          {keys.to->key, keys.to->address + at % target_size()},
                          size};
        at += size;
    }

    cdc::message message = to_message(next, ways.own_grown_key);
    message.sequence = sequence_ + 1;
    message.producer = cdc::cursor_at(next.produced, peer_size_);
    message.consumer = cdc::cursor_at(next.consumed, static_cast<std::uint32_t>(receive_ring_.size()));
    message.consumer_requested = asks_for_cursor_;
    const bool streaming = count > 0 && unanswered_writes_ >= writes_before_gathering;
    const post_result result = transmit(
        queue, std::span{writes}.first(used), message, carried, {token_, message.sequence, next.produced},
        streaming || next.writer_blocked || next.has_left() || next.done_writing);
    if (result != post_result::posted) return result;

    sequence_ = message.sequence;
    posted_ = next.produced;
    told_ = next;
    must_post_ = false;
    asked_for_cursor_ |=
        std::exchange(asks_for_cursor_, false) || (next.wants_receipts && next.produced != peer_.consumed);
    if (streaming) gathering_behind_ = sequence_;
    if (count > 0 && !streaming) ++unanswered_writes_;
    return result;
}

post_result cdc_session::transmit(send_queue& queue, std::span<const write_request> writes,
                                  cdc::message message, std::size_t carried, const receipt& note,
                                  bool signalled) noexcept {
    message.alert_token = peer_token_;
    std::array<std::byte, short_message> bytes;
    cdc::encode(message, std::span{bytes}.first<cdc::size>());
    const auto [first, second] = ring_stretches(send_ring(), note.produced - carried, carried);
    std::ranges::copy(second, std::ranges::copy(first, bytes.begin() + cdc::size).out);
    const post_result result =
        queue.post(writes, std::span{bytes}.first(cdc::size + carried), note, signalled);
    if (result == post_result::posted) {
        counts_.work_requests += writes.size() + 1;
        ++counts_.doorbells;
    }
    return result;
}

std::optional<unsigned> cdc_session::on_message(const cdc::message& message,
                                                std::span<const std::byte> carried, slot from) noexcept {
    if (peer_.lost || !cdc::is_newer(message.sequence, heard_)) return 0;
    peer_news next = peer_;
    read_flags(message, next);
    const std::span<std::byte> ring = receive_ring(next.lane);
    const auto lap = static_cast<std::uint32_t>(receive_ring_.size());
    const cdc::cursor known = cdc::cursor_at(peer_.produced, lap);
    auto arrived = cdc::distance(known, message.producer, lap, ring.size());
    if (!arrived && peer_may_repeat_ && message.producer.offset < lap &&
        cdc::distance(message.producer, known, lap))
        arrived = 0;
    // The peer may write before we are bound, but cannot have read anything.
    const std::uint32_t size = std::max(peer_size_, 1U);
    const auto freed =
        cdc::distance(cdc::cursor_at(peer_.consumed, size), message.consumer, size, target_size());
    if (!arrived || (*arrived > 0 && peer_.produced + *arrived - told_.consumed > ring.size()))
        return std::nullopt;
    if (!freed || peer_.consumed + *freed > told_.produced) return std::nullopt;

    const stream_state before = std::exchange(peer_, next);
    heard_ = message.sequence;
    peer_.produced += *arrived;
    peer_.consumed += *freed;
    peer_.delivered = std::max(peer_.delivered, peer_.consumed);
    peer_.grown_key_link = static_cast<std::uint8_t>(from);
    // After a failover it may repeat some, which the owner can be reading.
    carried = carried.last(std::min<std::size_t>(carried.size(), *arrived));
    const auto [first, second] = ring_stretches(ring, peer_.produced - carried.size(), carried.size());
    std::ranges::copy(carried.first(first.size()), first.begin());
    std::ranges::copy(carried.last(second.size()), second.begin());
    if (*arrived > 0 && message.urgent_present) peer_.urgent_end = peer_.produced;
    if (*arrived > 0) unanswered_writes_ = 0;
    asked_for_cursor_ = false;
    must_post_ |= message.consumer_requested;
    return (*arrived > 0 ? receivable : 0U) | (*freed > 0 ? sendable : 0U) |
           (differ_notably(before, peer_) ? notable : 0U);
}

unsigned cdc_session::on_sent(const receipt& note) noexcept {
    completed_ = note.sequence;
    if (gathering_behind_ == note.sequence) gathering_behind_.reset();
    if (note.produced <= peer_.delivered) return 0;
    peer_.delivered = note.produced;
    return sendable;
}

bool cdc_session::on_validation(std::uint16_t sequence) noexcept {
    peer_may_repeat_ = true;
    return !cdc::is_newer(sequence, heard_);
}

void cdc_session::fail_over() noexcept {
    if (counts_.doorbells == 0) return;
    posted_ = peer_.delivered;
    gathering_behind_.reset();
    must_validate_ = must_post_ = true;
}

}  // namespace usersmc::link
