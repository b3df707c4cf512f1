#pragma once
#include <array>
#include <cstdint>
#include <string_view>

#include "core/diag/status_format.hpp"

/// A stats file, `stats.VERSION.COOKIE.UID` in the run directory: the totals of one user in one namespace.
///
/// It is all 64-bit words in host order, which its user's processes change with atomic additions. It grows
/// only at its end, and a reader takes what is missing as zero.
namespace usersmc::diag {

inline constexpr std::string_view stats_prefix = "stats.";
inline constexpr std::uint32_t stats_version = 1;

/// Indexed by `role`.
using by_role = std::array<std::uint64_t, 2>;

struct fabric_totals {
    /// Connections that opened a lane.
    by_role switched{};
    /// Of connections that have ended; the status files have the rest.
    std::uint64_t smc_tx = 0;
    std::uint64_t smc_rx = 0;
    std::uint64_t taken_back = 0;
    size_histogram sends{};
    size_histogram receives{};
    size_histogram send_rings{};
    size_histogram receive_rings{};
    /// Indexed by `take_back_cause`.
    std::array<std::uint64_t, 24> take_backs{};
};

struct totals {
    by_role connections{};
    std::uint64_t tcp_tx = 0;
    std::uint64_t tcp_rx = 0;
    fabric_totals smcd;
    fabric_totals smcr;

    fabric_totals& of(mode fabric) noexcept { return fabric == mode::smcr ? smcr : smcd; }
    [[nodiscard]] const fabric_totals& of(mode fabric) const noexcept {
        return fabric == mode::smcr ? smcr : smcd;
    }
};

struct fallback_count {
    /// 0 while the entry is free; set once.
    std::uint64_t code = 0;
    by_role count{};
};

struct stats_record {
    /// Seconds of the wall clock.
    std::uint64_t last_used = 0;
    std::uint64_t last_swept = 0;
    totals counted;
    std::array<fallback_count, 120> fallbacks{};
};

static_assert(sizeof(stats_record) == 3968);

/// Adds a connection's traffic, safely against other processes that do the same.
void add_traffic(totals& into, const connection_status& status) noexcept;
void add(std::uint64_t& counter, std::uint64_t amount = 1) noexcept;

}  // namespace usersmc::diag
