#pragma once
#include <algorithm>

#include "core/diag/vocabulary.hpp"

namespace usersmc::link {

/// The ring memory of all of a process's link groups.
struct memory_budget {
    static constexpr std::size_t least_ring = 16 << 10;
    /// The sizes wanted; powers of two.
    std::size_t send_size = least_ring;
    std::size_t receive_size = least_ring;
    std::uint64_t cap = UINT64_MAX;
    /// Each link pins a ring anew.
    std::uint64_t pin_limit = UINT64_MAX;
    std::uint64_t mapped = 0;
    std::uint64_t pinned = 0;
    /// The part of `mapped` that is grown rings.
    std::uint64_t grown = 0;

    /// Rings get smaller as the limits come near, so that the first connections do not take everything.
    [[nodiscard]] std::size_t afford(std::size_t wanted, std::size_t links) const noexcept;
    /// What forbids a grown ring of `size`, if anything. Those leave a quarter of each limit to first rings.
    [[nodiscard]] diag::window_limit forbids_grown(std::size_t size, std::size_t links) const noexcept;
};

inline std::size_t memory_budget::afford(std::size_t wanted, std::size_t links) const noexcept {
    constexpr std::uint64_t shares = 64;
    const std::uint64_t pinnable =
        (pin_limit - std::min(pin_limit, pinned)) / std::max<std::size_t>(links, 1);
    const std::uint64_t mappable = (cap - std::min(cap, mapped)) / 2;
    while (wanted > least_ring && (wanted > pinnable / shares || wanted > mappable)) wanted /= 2;
    return wanted;
}

inline diag::window_limit memory_budget::forbids_grown(std::size_t size, std::size_t links) const noexcept {
    constexpr std::uint64_t most_grown = 256 << 20;
    if (pinned + size * links > pin_limit / 4 * 3) return diag::window_limit::memlock;
    if (mapped + size > cap / 4 * 3) return diag::window_limit::memory;
    return grown + size > most_grown ? diag::window_limit::largest : diag::window_limit::none;
}

}  // namespace usersmc::link
