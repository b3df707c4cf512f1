#pragma once
#include <algorithm>
#include <span>

#include "core/diag/vocabulary.hpp"

namespace usersmc::link {

inline constexpr std::size_t largest_grown_ring = std::size_t{4} << 20;

/// `order` is untrusted.
constexpr std::size_t size_of_order(std::uint8_t order) noexcept {
    return order == 0 ? 0 : std::min(std::size_t{1} << (order & 31U), largest_grown_ring);
}

/// Powers of two, or 0 for none.
struct grown_sizes {
    std::size_t send = 0;
    std::size_t receive = 0;
    /// Tells a send ring from the last one of its size, which fed another ring of the peer's.
    unsigned send_number = 0;
    bool operator==(const grown_sizes&) const = default;
};

/// A larger ring that a connection between usersmc ends has for a while, beside its first.
struct grown_ring {
    /// The wish for it has been answered. It is empty if the answer is no.
    bool is_decided = false;
    std::span<std::byte> bytes;
    /// What kept it below the wish.
    diag::window_limit limit{};
};

struct grown_rings {
    /// No larger than the peer's grown ring, which it feeds.
    grown_ring send;
    grown_ring receive;
    std::size_t peer_size = 0;
};

}  // namespace usersmc::link
