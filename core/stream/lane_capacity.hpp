#pragma once
#include <algorithm>
#include <cstddef>

namespace usersmc {

/// How many unread bytes a lane may hold. On TCP a few bytes nearly always fit behind a send that has just
/// completed, and programs count on it. Sends of a power of two would fill a ring exactly, so its last bytes
/// are kept for small ones.
class lane_capacity {
public:
    static constexpr std::size_t most_spare = 448;

    constexpr explicit lane_capacity(std::size_t whole = 0) noexcept : whole_{whole} {}

    [[nodiscard]] std::size_t for_any_send() const noexcept { return whole_ - spare(); }
    /// How many of `size` bytes fit behind `unread` ones.
    [[nodiscard]] std::size_t fit(std::size_t size, std::size_t unread) const noexcept {
        // The tail of a larger send counts as small, and must leave room too.
        const std::size_t limit = size <= spare() / 2 ? whole_ : for_any_send();
        return unread < limit ? std::min(size, limit - unread) : 0;
    }

private:
    [[nodiscard]] std::size_t spare() const noexcept {
        return std::min<std::size_t>(whole_ / 16, most_spare);
    }

    std::size_t whole_;
};

}  // namespace usersmc
