#include "core/diag/stats_format.hpp"

#include <functional>

namespace usersmc::diag {
namespace {

void add_all(size_histogram& into, const size_histogram& counts) noexcept {
    std::ranges::transform(into, counts, into.begin(), std::plus{});
}

}  // namespace

void add_traffic(totals& into, const connection_status& status) noexcept {
    const traffic& moved = status.moved;
    into.tcp_tx += moved.tcp_tx;
    into.tcp_rx += moved.tcp_rx;
    if (status.fabric == mode::tcp) return;
    fabric_totals& lanes = into.of(status.fabric);
    lanes.smc_tx += moved.smc_tx;
    lanes.smc_rx += moved.smc_rx;
    lanes.taken_back += moved.taken_back;
    add_all(lanes.sends, moved.lane_sends);
    add_all(lanes.receives, moved.lane_receives);
}

fallback_count add_outcome(totals& into, const connection_status& status, verdict outcome) noexcept {
    const std::size_t side = status.side == role::client ? 1 : 0;
    fallback_count fallback{.code = code_of(outcome.why)};
    ++(outcome.transport == mode::tcp ? fallback.count : into.of(outcome.transport).switched)[side];
    return fallback;
}

void add_counts(totals& into, const counts_status& counts) noexcept {
    auto words = std::bit_cast<totals_words>(into);
    if (counts.first_word >= words.size()) return;
    const std::size_t known = std::min<std::size_t>(counts.words.size(), words.size() - counts.first_word);
    for (std::size_t i = 0; i < known; ++i) words[counts.first_word + i] += counts.words[i];
    into = std::bit_cast<totals>(words);
}

}  // namespace usersmc::diag
