#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

#include "base/clock.hpp"
#include "core/config/text.hpp"
#include "core/diag/stats_format.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/smcss/listing.hpp"

namespace usersmc::tools {
namespace {

using enum column::sizing;
/// Lane sent and received, then TCP sent and received.
using counts = std::array<double, 4>;
using history = std::map<std::pair<std::uint32_t, flow>, counts>;

struct rated {
    const socket_entry* entry;
    counts rates;
    [[nodiscard]] double total() const { return rates[0] + rates[1] + rates[2] + rates[3]; }
};

/// Busiest first. Replaces `seen` with the present counts.
std::vector<rated> rate(const std::vector<socket_entry>& entries, history& seen, double seconds) {
    history present;
    std::vector<rated> result;
    for (const socket_entry& entry : entries) {
        const diag::connection_status& status = *entry.status;
        const std::pair key{entry.process->pid, flow{status.net, status.local, status.peer}};
        const std::array totals{status.moved.smc_tx, status.moved.smc_rx, status.moved.tcp_tx,
                                status.moved.tcp_rx};
        counts& now = present[key];
        const counts& before = seen[key];
        rated line{&entry, {}};
        for (std::size_t i = 0; i < totals.size(); ++i) {
            now[i] = static_cast<double>(totals[i]);
            line.rates[i] = std::max(0.0, now[i] - before[i]) / seconds;
        }
        result.push_back(line);
    }
    seen = std::move(present);
    std::ranges::stable_sort(result, std::greater{}, &rated::total);
    return result;
}

/// What lanes cost the listed processes.
class cost_meter {
public:
    /// For the time since the last call.
    std::string read(const std::vector<process_status>& processes, double seconds) {
        std::map<std::uint32_t, waiting> present;
        waiting rates{};
        std::uint64_t memory = 0;
        for (const process_status& process : processes) {
            diag::totals counted;
            for (const diag::counts_status& each : process.counts) diag::add_counts(counted, each);
            const waiting& now = present[process.pid] = {
                static_cast<double>(counted.smcd.spin_nanoseconds + counted.smcr.spin_nanoseconds),
                static_cast<double>(counted.smcd.wake_ups + counted.smcr.wake_ups)};
            rates.spin_nanoseconds +=
                std::max(0.0, now.spin_nanoseconds - seen_[process.pid].spin_nanoseconds) / seconds;
            rates.wake_ups += std::max(0.0, now.wake_ups - seen_[process.pid].wake_ups) / seconds;
            for (const diag::link_group_status& group : process.groups)
                memory += group.send_bytes + group.receive_bytes;
        }
        seen_ = std::move(present);
        return fmt::format("ring memory: {}; spinning: {:.0f}% of a CPU; wake-ups a second: {}",
                           abbreviated(static_cast<double>(memory)), rates.spin_nanoseconds / 1e7,
                           abbreviated(rates.wake_ups));
    }

private:
    struct waiting {
        double spin_nanoseconds;
        double wake_ups;
    };
    std::map<std::uint32_t, waiting> seen_;
};

std::string frame_of(const std::vector<rated>& lines, const scope& where, std::string_view costs) {
    table listing;
    listing.add_columns({{"Local Address", 0, fit}, {"Peer Address", 0, fit}, {"Mode"}});
    for (const char* heading : {"SMC-TX/s", "SMC-RX/s", "TCP-TX/s", "TCP-RX/s"}) {
        listing.add_columns({{heading, 0, fit_right}});
    }
    listing.add_columns({{"Why", 0, fit}});
    where.add_columns(listing);
    listing.add_columns({{"Process"}});
    std::size_t accelerated = 0;
    double on_lanes = 0;
    double on_tcp = 0;
    for (const auto& [entry, rates] : lines) {
        const bool is_tcp = entry->outcome.transport == diag::mode::tcp;
        accelerated += is_tcp ? 0 : 1;
        on_lanes += rates[0] + rates[1];
        on_tcp += rates[2] + rates[3];
        row cells{to_text(entry->status->local).c_str(), to_text(entry->status->peer).c_str(),
                  std::string{diag::name_in(diag::mode_names, entry->outcome.transport)}};
        for (const double one : rates) cells.push_back(abbreviated(one));
        cells.emplace_back(is_tcp ? diag::name_of(entry->outcome.why) : "-");
        where.add_cells(cells, entry->status->net);
        cells.push_back(process_text(*entry->process));
        listing.add_row(std::move(cells));
    }
    return fmt::format(
        "Connections: {}, {} on SMC; bytes a second: {} on lanes, {} on TCP; share on lanes: {:.0f}%; {}\n{}",
        lines.size(), accelerated, abbreviated(on_lanes), abbreviated(on_tcp),
        on_lanes > 0 ? 100 * on_lanes / (on_lanes + on_tcp) : 0, costs, listing.text());
}

/// On a terminal, replaces the screen with as much as fits.
void show(std::string_view frame) {
    winsize screen{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) != 0 || screen.ws_row == 0) {
        fmt::print("{}\n", frame);
    } else {
        fmt::print("\x1b[H\x1b[J");
        for (int line = 1; line < screen.ws_row && !frame.empty(); ++line) {
            fmt::print("{:.{}}\n", config::take_until(frame, "\n"), screen.ws_col);
        }
    }
}

}  // namespace

void watch(const scope& where, const smcss_options& options, unsigned interval_ms, unsigned count) {
    history seen;
    cost_meter meter;
    instant last{};
    // The first round only takes the counts.
    for (std::uint64_t round = 0; count == 0 || round <= count; ++round) {
        if (round != 0) std::this_thread::sleep_for(std::chrono::milliseconds{interval_ms});
        const auto processes = read_processes(where);
        const std::chrono::duration<double> elapsed = clock_now() - last;
        last = clock_now();
        const auto entries = select_sockets(processes, where, options);
        const auto lines = rate(entries, seen, elapsed.count());
        const std::string costs = meter.read(processes, elapsed.count());
        if (round == 0) continue;
        if (options.json) {
            print_as_json(entries, where);
        } else {
            show(frame_of(lines, where, costs));
        }
        if (std::fflush(stdout) != 0) throw std::runtime_error{"cannot write to standard output"};
    }
}

}  // namespace usersmc::tools
