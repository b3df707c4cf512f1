#pragma once
#include <optional>

#include "core/stream/stream_state.hpp"
#include "core/transport/smcr/link/grown_rings.hpp"
#include "core/transport/smcr/link/send_queue.hpp"
#include "core/wire/cdc.hpp"

namespace usersmc::link {

/// A connection's send ring and the peer's element, as one link names them.
struct route {
    memory_key from;
    std::optional<memory_key> to;
};

struct routes {
    route first;
    route grown;
    std::uint32_t own_grown_key = 0;
};

/// What a message or a completion changed, as bits.
enum change : unsigned {
    /// Bytes have arrived.
    receivable = 1,
    /// The peer has consumed bytes, or its device has taken them.
    sendable = 2,
    /// A flag or the lane note changed, or the session is lost.
    notable = 4,
};

struct traffic_counts {
    std::uint64_t work_requests = 0;
    std::uint64_t doorbells = 0;
};

/// One connection's CDC protocol: turns changes of our state into RDMA writes and messages, and the peer's
/// messages into news. Not thread-safe.
class cdc_session {
public:
    /// The rings' sizes are powers of two. Cursors count in laps of these, also while a grown ring is in use.
    cdc_session(std::uint32_t token, std::span<std::byte> send_ring,
                std::span<std::byte> receive_ring) noexcept
        : token_{token}, send_ring_{send_ring}, receive_ring_{receive_ring} {}
    /// Nothing is sent before this.
    void bind(std::uint32_t peer_token, std::size_t peer_size, bool peer_is_kernel) noexcept;

    [[nodiscard]] std::uint32_t token() const noexcept { return token_; }
    [[nodiscard]] bool is_bound() const noexcept { return peer_size_ != 0; }
    [[nodiscard]] std::size_t peer_size() const noexcept { return peer_size_; }
    [[nodiscard]] const stream_state& mine() const noexcept { return mine_; }
    [[nodiscard]] const peer_news& peer() const noexcept { return peer_; }
    [[nodiscard]] const traffic_counts& counts() const noexcept { return counts_; }
    /// Both ends have left, and the peer is sure to know that we have.
    [[nodiscard]] bool is_finished() const noexcept;

    /// `produced` may run ahead of the peer's element, by as much as the send ring holds beyond `delivered`.
    void tell(const stream_state& mine) noexcept;
    void request_consumer_cursor() noexcept;
    [[nodiscard]] bool has_work() const noexcept;
    /// Posts what has_work found. `queue` has room.
    post_result post(send_queue& queue, const routes& ways) noexcept;

    /// These two return `change` bits; nothing means that the message breaks the protocol.
    std::optional<unsigned> on_message(const cdc::message& message, std::span<const std::byte> carried,
                                       slot from) noexcept;
    unsigned on_sent(const receipt& note) noexcept;
    /// The peer has moved to another link. Returns whether its message with this number has arrived.
    [[nodiscard]] bool on_validation(std::uint16_t sequence) noexcept;
    /// Its link is gone: whatever had not completed is sent again.
    void fail_over() noexcept;
    /// From now on nothing is heard, and nothing is sent but an abort.
    void lose() noexcept { peer_.lost = true; }

    /// One is taken away only after `tell` has said that no lane is in it.
    grown_rings grown;

private:
    [[nodiscard]] std::span<std::byte> send_ring() const noexcept {
        return mine_.lane.writes_grown ? grown.send.bytes : send_ring_;
    }
    [[nodiscard]] std::size_t target_size() const noexcept {
        return mine_.lane.writes_grown ? grown.peer_size : peer_size_;
    }
    [[nodiscard]] std::span<std::byte> receive_ring(const lane_note& writer) const noexcept {
        return writer.writes_grown && !grown.receive.bytes.empty() ? grown.receive.bytes : receive_ring_;
    }
    [[nodiscard]] stream_state next_to_tell() const noexcept;
    [[nodiscard]] bool owes_consumer_cursor() const noexcept;
    post_result transmit(send_queue& queue, std::span<const write_request> writes, cdc::message message,
                         std::size_t carried, const receipt& note, bool signalled) noexcept;

    std::uint32_t token_;
    std::uint32_t peer_token_ = 0;
    std::span<std::byte> send_ring_;
    std::span<std::byte> receive_ring_;
    std::uint32_t peer_size_ = 0;
    stream_state mine_;
    /// As of the last message posted.
    stream_state told_;
    peer_news peer_;
    /// Bytes below this have been posted on the present link, or delivered.
    std::uint64_t posted_ = 0;
    std::uint16_t sequence_ = 0;
    std::uint16_t completed_ = 0;
    std::uint16_t heard_ = 0;
    /// A signalled post in flight, behind which small writes gather.
    std::optional<std::uint16_t> gathering_behind_;
    unsigned unanswered_writes_ = 0;
    bool may_carry_bytes_ = false;
    bool must_post_ = false;
    bool must_validate_ = false;
    /// After a failover Linux sets its producer cursor back to its last completion, and may show it so.
    bool peer_may_repeat_ = false;
    bool asks_for_cursor_ = false;
    bool asked_for_cursor_ = false;
    traffic_counts counts_;
};

}  // namespace usersmc::link
