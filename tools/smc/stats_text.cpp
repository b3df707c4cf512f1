#include <fmt/core.h>

#include "tools/smc/stats.hpp"

namespace usersmc::tools {
namespace {

void line(std::string_view label, std::uint64_t count, std::string_view after = {}) {
    fmt::print("  {:<36}{:>12}{}{}\n", label, count, after.empty() ? "" : " ", after);
}

void bytes_line(std::string_view label, std::uint64_t count) {
    line(label, count, fmt::format("({})", abbreviated(static_cast<double>(count))));
}

void roles_line(std::string_view label, const diag::by_role& counts, const request& asked) {
    line(label, sum_of(counts),
         asked.details > 0 ? fmt::format("(client {}, server {})", counts[client_index], counts[server_index])
                           : "");
}

void histogram_line(std::string_view label, diag::size_histogram counts) {
    counts[counts.size() - 2] += counts.back();
    fmt::print("  {:<5}", label);
    for (std::size_t i = 0; i + 1 < counts.size(); ++i)
        fmt::print(" {:>7}", abbreviated(static_cast<double>(counts[i])));
    fmt::print("\n");
}

void print_direction(std::string_view title, std::uint64_t bytes, std::uint64_t buffers,
                     const diag::size_histogram& rings, const diag::size_histogram& requests) {
    fmt::print("\n{}\n", title);
    bytes_line("Data transmitted (Bytes)", bytes);
    line("Total requests", sum_of(requests));
    bytes_line("Buffer usage (Bytes)", buffers);
    fmt::print("            8KB    16KB    32KB    64KB   128KB   256KB   512KB  >512KB\n");
    histogram_line("Bufs", rings);
    histogram_line("Reqs", requests);
}

void print_summary(const namespace_stats& stats, const request& asked) {
    const diag::fabric_totals& lanes = stats.counted.of(asked.fabric);
    diag::by_role fallbacks{};
    diag::by_role errors{};
    for (const auto& [why, counts] : stats.fallbacks) {
        const bool is_error = why == diag::reason::peer_timed_out || why == diag::reason::peer_protocol_error;
        for (const std::size_t side : {server_index, client_index}) {
            fallbacks[side] += counts[side];
            errors[side] += is_error ? counts[side] : 0;
        }
    }
    const auto requests = static_cast<double>(sum_of(lanes.sends) + sum_of(lanes.receives));
    const auto connections = static_cast<double>(std::max<std::uint64_t>(1, sum_of(lanes.switched)));
    fmt::print("SMC-{} Connections Summary\n", asked.is_rdma() ? 'R' : 'D');
    roles_line("Total connections handled", stats.counted.connections, asked);
    roles_line("SMC connections", lanes.switched, asked);
    roles_line("Handshake errors", errors, asked);
    fmt::print("  {:<36}{:>14.1f}\n", "Avg requests per SMC conn", requests / connections);
    roles_line("TCP fallback", fallbacks, asked);
    for (const auto& [why, counts] : stats.fallbacks) {
        roles_line(fmt::format("  {} {}", code_text(diag::code_of(why)), diag::name_of(why)), counts, asked);
    }
}

void print_namespace(const namespace_stats& stats, const request& asked) {
    const diag::fabric_totals& lanes = stats.counted.of(asked.fabric);
    const auto fabric = static_cast<std::size_t>(asked.fabric);
    print_summary(stats, asked);
    print_direction("RX Stats", lanes.smc_rx, stats.receive_buffers[fabric], lanes.receive_rings,
                    lanes.receives);
    print_direction("TX Stats", lane_bytes_sent(lanes), stats.send_buffers[fabric], lanes.send_rings,
                    lanes.sends);
    fmt::print("\nExtras\n");
    fmt::print("  {:<36}{:>11.1f}%\n", "Share of bytes on lanes",
               100 * lane_share(stats.counted, asked.fabric));
    bytes_line("Ring memory (Bytes)", ring_bytes(stats, asked.fabric));
    fmt::print("  {:<36}{:>12.3f}\n", "Spinning (seconds)", spin_seconds(lanes));
    line("Wake-ups", lanes.wake_ups);
    bytes_line("Received on TCP (Bytes)", stats.counted.tcp_rx);
    bytes_line("Sent on TCP (Bytes)", stats.counted.tcp_tx);
    bytes_line("Taken back (Bytes)", lanes.taken_back);
    line("Take-backs", sum_of(lanes.take_backs));
    for (std::size_t cause = 0; cause < lanes.take_backs.size(); ++cause) {
        if (lanes.take_backs[cause] == 0) continue;
        line(fmt::format("  {}", diag::name_in(diag::take_back_cause_names, cause)), lanes.take_backs[cause]);
    }
}

}  // namespace

void print_stats_text(const stats_by_namespace& all, const request& asked) {
    for (const auto& [net, stats] : all) {
        if (asked.where.is_all()) fmt::print("Net {} {}\n", net, cell(asked.where.name_of(net)));
        print_namespace(stats, asked);
        if (asked.where.is_all()) fmt::print("\n");
    }
}

}  // namespace usersmc::tools
