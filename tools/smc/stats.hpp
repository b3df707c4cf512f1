#pragma once
#include <map>

#include "core/diag/stats_format.hpp"
#include "tools/smc/request.hpp"

namespace usersmc::tools {

inline constexpr auto server_index = static_cast<std::size_t>(diag::role::server);
inline constexpr auto client_index = static_cast<std::size_t>(diag::role::client);

/// One namespace's totals, over every user and over both ended and open connections.
struct namespace_stats {
    /// Each byte count only grows, so `smc_tx` includes the bytes that were taken back.
    diag::totals counted;
    std::map<diag::reason, diag::by_role> fallbacks;

    /// As they are now, indexed by `diag::mode`.
    std::array<std::uint64_t, 3> open_connections{};
    std::array<std::uint64_t, 3> link_groups{};
    std::array<std::uint64_t, 3> send_buffers{};
    std::array<std::uint64_t, 3> receive_buffers{};
};
using stats_by_namespace = std::map<net_cookie, namespace_stats>;

/// Always has the caller's namespace.
stats_by_namespace read_stats(const scope& where);
/// A baseline belongs to one user and one namespace.
void save_baseline(net_cookie net, const namespace_stats& stats);
void subtract_baselines(stats_by_namespace& all);

template <std::size_t Count>
std::uint64_t sum_of(const std::array<std::uint64_t, Count>& counts) {
    std::uint64_t sum = 0;
    for (const std::uint64_t count : counts) sum += count;
    return sum;
}

/// What was delivered on lanes.
inline std::uint64_t lane_bytes_sent(const diag::fabric_totals& lanes) {
    return lanes.smc_tx - std::min(lanes.smc_tx, lanes.taken_back);
}

/// Of all the bytes that the namespace's programs have sent and received, from 0 to 1.
inline double lane_share(const diag::totals& counted, diag::mode fabric) {
    const auto moved = [](const diag::fabric_totals& lanes) { return lane_bytes_sent(lanes) + lanes.smc_rx; };
    const std::uint64_t all = moved(counted.smcd) + moved(counted.smcr) + counted.tcp_tx + counted.tcp_rx;
    return all == 0 ? 0 : static_cast<double>(moved(counted.of(fabric))) / static_cast<double>(all);
}

inline double spin_seconds(const diag::fabric_totals& lanes) {
    return static_cast<double>(lanes.spin_nanoseconds) / 1e9;
}

inline std::uint64_t ring_bytes(const namespace_stats& stats, diag::mode fabric) {
    const auto index = static_cast<std::size_t>(fabric);
    return stats.send_buffers[index] + stats.receive_buffers[index];
}

void print_stats_text(const stats_by_namespace& all, const request& asked);
void print_stats_json(const stats_by_namespace& all, const request& asked);
/// The form of smc-tools' `stats json`.
void print_smc_tools_json(const stats_by_namespace& all, const request& asked);
/// Both fabrics, so that one of the two commands is enough for a collector.
void print_prometheus(const stats_by_namespace& all, const scope& where);

}  // namespace usersmc::tools
