#pragma once
#include <cstdint>

namespace usersmc {

/// When bytes were put on a lane, and what their thread had sent just before. Programs count on epoll to
/// report connections in the order of their bytes. It is only a hint, so any value from a peer is harmless.
struct send_stamp {
    /// The earlier send was on another lane, or went through the kernel.
    static constexpr std::uint64_t after_lane = 1;
    static constexpr std::uint64_t after_kernel = 2;

    static send_stamp at(std::uint64_t ticks, std::uint64_t after) noexcept { return {ticks << 2 | after}; }
    /// A wait that finds these bytes has to look again for the earlier ones.
    [[nodiscard]] std::uint64_t follows() const noexcept { return word & (after_lane | after_kernel); }

    /// Later is greater; 0 is unknown.
    std::uint64_t word = 0;
};

}  // namespace usersmc
