#pragma once
#include <optional>

#include "core/wire/types.hpp"

/// Connection Data Control: cursor updates and connection state, the same in v1 and v2.
namespace usersmc::cdc {

inline constexpr std::size_t size = 44;
/// Between usersmc ends this many bytes may follow a message: the last ones before its producer cursor.
inline constexpr std::size_t most_carried = 84;

/// A place in a ring. As in Linux, offsets start at and wrap to 0.
struct cursor {
    std::uint16_t wrap = 0;
    std::uint32_t offset = 0;
    bool operator==(const cursor&) const = default;
};

/// The cursor after `position` bytes have passed through a ring of `ring_size`.
constexpr cursor cursor_at(std::uint64_t position, std::uint32_t ring_size) noexcept {
    return {static_cast<std::uint16_t>(position / ring_size),
            static_cast<std::uint32_t>(position % ring_size)};
}

/// How far `to` is ahead of `from`. Nothing if it is outside the ring, behind, or further ahead than both a
/// ring and `window`, so `to` may be untrusted.
constexpr std::optional<std::uint32_t> distance(cursor from, cursor to, std::uint32_t ring_size,
                                                std::size_t window = 0) noexcept {
    const std::uint64_t wraps = static_cast<std::uint16_t>(to.wrap - from.wrap);
    const std::uint64_t ahead = wraps * ring_size + to.offset - from.offset;
    if (to.offset >= ring_size || (ahead > ring_size && ahead > window)) return std::nullopt;
    return static_cast<std::uint32_t>(ahead);
}

/// Whether sequence number `candidate` comes after `last`, allowing for wrap.
constexpr bool is_newer(std::uint16_t candidate, std::uint16_t last) noexcept {
    return static_cast<std::int16_t>(candidate - last) > 0;
}

struct message {
    std::uint16_t sequence = 0;
    /// The one that the receiver gave in its Accept or Confirm.
    std::uint32_t alert_token = 0;
    /// The next byte that the sender will write in the receiver's element.
    cursor producer;
    /// The next byte that the sender will read from its own element.
    cursor consumer;
    bool writer_blocked = false;
    bool urgent_pending = false;
    bool urgent_present = false;
    bool consumer_requested = false;
    bool failover_validation = false;
    bool done_writing = false;
    bool closed = false;
    bool aborted = false;
    /// Bytes 26 to 43, which the RFC reserves. Zero, unless both ends are usersmc.
    std::array<std::uint8_t, 18> extension{};
    bool operator==(const message&) const = default;
};

/// Tells CDC from LLC, which share a queue pair.
[[nodiscard]] bool is_cdc(std::span<const std::byte> bytes) noexcept;
/// `bytes` are untrusted. Nothing if they are malformed; the caller checks the cursors with `distance`.
[[nodiscard]] std::optional<message> decode(std::span<const std::byte> bytes) noexcept;
void encode(const message& value, std::span<std::byte, size> out) noexcept;

}  // namespace usersmc::cdc
