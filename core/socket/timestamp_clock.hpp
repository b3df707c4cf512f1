#pragma once
#include <cstdint>
#include <optional>

#include "base/address.hpp"
#include "base/clock.hpp"

namespace usersmc {

/// The clock behind a socket's TCP timestamps: the system's, in milliseconds, plus an offset.
class timestamp_clock {
public:
    /// In ticks. A wider window would hold too many other clocks.
    static constexpr std::uint32_t widest_window = 1U << 16;

    static std::optional<timestamp_clock> of(int socket) noexcept;
    /// Whether the offset is random for each connection. Some kernels choose one for each pair of addresses,
    /// and with tcp_timestamps=2 there is none. `local` is an address of this namespace.
    static bool is_its_own(int socket, const ip_address& local) noexcept;

    [[nodiscard]] std::uint32_t at(instant time) const noexcept {
        return offset_ + static_cast<std::uint32_t>(time.time_since_epoch() / 1ms);
    }

private:
    static std::optional<timestamp_clock> of_new_connection(const ip_address& local) noexcept;
    [[nodiscard]] bool is_near(const timestamp_clock& other) const noexcept {
        return offset_ - other.offset_ + widest_window < 2 * widest_window;
    }

    std::uint32_t offset_ = 0;
};

}  // namespace usersmc
