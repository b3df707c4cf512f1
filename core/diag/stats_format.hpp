#pragma once
#include <array>
#include <cstdint>
#include <string_view>

#include "core/diag/status_format.hpp"

/// A stats file, `stats.VERSION.COOKIE.UID` in the run directory: the totals of one user in one namespace.
///
/// It is all 64-bit words in host order, and has the counts of processes that have ended; the status files
/// have the rest. It grows only at its end, and a reader takes what is missing as zero.
namespace usersmc::diag {

inline constexpr std::string_view stats_prefix = "stats.";
inline constexpr std::uint32_t stats_version = 1;

struct fabric_totals {
    /// These, and the fallbacks, are of connections that have ended; the status files have the rest.
    by_role switched{};
    std::uint64_t smc_tx = 0;
    std::uint64_t smc_rx = 0;
    std::uint64_t taken_back = 0;
    size_histogram sends{};
    size_histogram receives{};
    size_histogram send_rings{};
    size_histogram receive_rings{};
    /// Indexed by `take_back_cause`.
    std::array<std::uint64_t, 22> take_backs{};
    /// What waits for lanes have cost.
    std::uint64_t spin_nanoseconds = 0;
    std::uint64_t wake_ups = 0;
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

using totals_words = std::array<std::uint64_t, sizeof(totals) / sizeof(std::uint64_t)>;

struct stats_record {
    /// Seconds of the wall clock.
    std::uint64_t last_used = 0;
    std::uint64_t last_swept = 0;
    totals counted;
    std::array<fallback_count, 120> fallbacks{};
};

static_assert(sizeof(stats_record) == 3968);

void add_traffic(totals& into, const connection_status& status) noexcept;
void add_counts(totals& into, const counts_status& counts) noexcept;

/// Counts a connection that is on a lane, or else returns its fallback. Its code is 0 otherwise.
fallback_count add_outcome(totals& into, const connection_status& status, verdict outcome) noexcept;

}  // namespace usersmc::diag
