#pragma once
#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

namespace usersmc {

/// The one or two stretches of `ring` (a power of two long) that hold `count` bytes from `position`.
inline std::pair<std::span<std::byte>, std::span<std::byte>> ring_stretches(std::span<std::byte> ring,
                                                                            std::uint64_t position,
                                                                            std::size_t count) noexcept {
    const std::size_t offset = position & (ring.size() - 1);
    const std::size_t first = std::min(count, ring.size() - offset);
    return {ring.subspan(offset, first), ring.first(count - first)};
}

}  // namespace usersmc
