#pragma once
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/stream/ring.hpp"

namespace usersmc {

/// Names a ring among those that the reader has shared with the writer.
using ring_id = std::uint32_t;

/// A lane's life: the reader offers a ring, the writer opens it, and the writer alone ends it, by a flush.
namespace lane_phase {
inline constexpr std::uint64_t closed = 0;
inline constexpr std::uint64_t offered = 1;
inline constexpr std::uint64_t open = 2;
inline constexpr std::uint64_t withdrawn = 3;  ///< Open, and the reader wants it ended.
inline constexpr std::uint64_t flushed = 4;    ///< Every unread byte has been given to TCP.
inline constexpr std::uint64_t spoiled = 5;    ///< Bytes went round the lane, so the stream's order is lost.

/// An offer carries its ring, so the writer cannot open a newer offer with an older one's ring.
constexpr std::uint64_t offer_of(ring_id ring) noexcept {
    return std::uint64_t{ring} << 32 | offered;
}
constexpr bool is_offer(std::uint64_t word) noexcept {
    return static_cast<std::uint32_t>(word) == offered;
}
constexpr ring_id ring_of(std::uint64_t word) noexcept {
    return static_cast<ring_id>(word >> 32);
}
}  // namespace lane_phase

/// One direction's shared state on the shm fabric. The peer can write anything here, so each end keeps its
/// own cursor privately and checks the other's. The simulation replaces `Atomic`.
///
/// Wake-ups and withdrawal rely on sequential consistency: each end stores its own word and then loads the
/// other's, so at least one of them sees both.
template <template <class> class Atomic = std::atomic>
struct lane_words {
    static constexpr std::uint64_t frozen = std::uint64_t{1} << 63;

    // The line that the writer writes for each message.
    alignas(64) Atomic<std::uint64_t> produced;  ///< Bytes written; stored after the bytes themselves.
    Atomic<std::uint64_t> phase;
    Atomic<std::uint64_t> reader_bells;  ///< Who to wake for bytes. Whoever clears a bit rings that bell.
    Atomic<std::uint64_t> tcp_start;     ///< TCP's byte count when the lane opened; stored before `open`.
    /// The low bits of the cursor that stands for the ring's first byte. It changes only while the ring is
    /// empty,
    /// and is stored before `produced`.
    Atomic<std::uint32_t> origin;
    Atomic<std::uint16_t> wants_ack;  ///< A hint: the writer waits for TCP's acknowledgement.
    /// Set for as long as the writer's socket may send a reset where TCP would send a FIN.
    Atomic<std::uint16_t> resets_on_death;
    /// Hints, stored before `produced`: where the latest run of sends starts, its send_stamp, and the stamp
    /// of the run before it.
    Atomic<std::uint64_t> run_start;
    Atomic<std::uint64_t> run_stamp;
    Atomic<std::uint64_t> earlier_stamp;

    // The line that the reader writes for each message.
    /// Bytes read. The reader advances it only by compare-and-swap, so once the writer has set `frozen`
    /// both agree on where TCP takes over.
    alignas(64) Atomic<std::uint64_t> consumed;
    Atomic<std::uint64_t> writer_bells;  ///< Who to wake for room, as for `reader_bells`.
    Atomic<std::uint64_t> wake_at;  ///< The value of `consumed` that is worth a wake; stored before arming.
    /// The answer to `wants_ack`: how many bytes TCP has brought the reader. Never more than is true.
    Atomic<std::uint64_t> tcp_received;
    /// Bytes that were read from the frozen ring, and whose repeats are still to be dropped from the socket.
    /// Changed by one reader at a time.
    Atomic<std::uint64_t> repeats_due;
    /// A hint: the reason for which the reader's end opens no lane, or 0.
    Atomic<std::uint32_t> refusal;
};

/// Each end publishes its cursor this often, so that both copy at once.
inline constexpr std::size_t lane_chunk = std::size_t{16} * 1024;
/// How much of a ring has memory when it is offered. The writer provides the rest as it comes to need it.
constexpr std::size_t first_reach(std::size_t ring_size) noexcept {
    return ring_size / 4 < 4096 ? ring_size / 4 : 4096;
}
/// A send of this much, for which there is room, is never cut short.
inline constexpr std::size_t lane_piece = std::size_t{64} * 1024;

}  // namespace usersmc
