#include "core/diag/stats_file.hpp"

#include <new>

#include "base/clock.hpp"
#include "base/mapping.hpp"
#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/output.hpp"
#include "core/diag/process.hpp"
#include "core/diag/sweep.hpp"

namespace usersmc::diag {
namespace {

constexpr duration retry_pause = 1s;

struct mapped_stats {
    net_cookie net;
    stats_record* record;
    const mapped_stats* next;
};

// Entries are added under the descriptor guard, whole, and never changed or freed, so readers need no lock.
constinit std::atomic<const mapped_stats*> mapped{nullptr};
// Belongs to the descriptor guard.
constinit instant next_attempt{};

stats_record* find(net_cookie net) noexcept {
    for (const mapped_stats* entry = mapped.load(std::memory_order_acquire); entry != nullptr;
         entry = entry->next) {
        if (entry->net == net) return entry->record;
    }
    return nullptr;
}

mapping map_file(int directory, net_cookie net) noexcept {
    const long user = sys::call(SYS_geteuid);
    const auto name = fixed_text<63>::of(stats_prefix, stats_version, '.', net, '.', user);
    const config::brief_file file{directory, name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR};
    // Another user could shrink a file of theirs under our mapping, or link one of ours to this name.
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode) || status.st_uid != user || status.st_nlink != 1) return {};
    if (status.st_size < static_cast<off_t>(sizeof(stats_record))) {
        share_for_reading(file.get());
        if (!reserve_pages(file.get(), 0, sizeof(stats_record))) return {};
    }
    mark_in_use(file.get());
    return mapping::of_file(file.get(), sizeof(stats_record));
}

stats_record* open_stats(net_cookie net) noexcept {
    const descriptor_guard guard;
    if (stats_record* record = find(net)) return record;
    if (is_sandboxed() || clock_now() < next_attempt) return nullptr;
    const int directory = config::run_directory::fd();
    mapping view = directory < 0 ? mapping{} : map_file(directory, net);
    const auto* entry =
        view ? new (std::nothrow) mapped_stats{net, view.as<stats_record>(), mapped.load()} : nullptr;
    if (entry == nullptr) {
        next_attempt = clock_now() + retry_pause;
        return nullptr;
    }
    view.release();
    mapped.store(entry, std::memory_order_release);
    return entry->record;
}

void add_all(size_histogram& into, const size_histogram& counts) noexcept {
    for (std::size_t i = 0; i < counts.size(); ++i) add(into[i], counts[i]);
}

}  // namespace

void add(std::uint64_t& counter, std::uint64_t amount) noexcept {
    // Counters are independent of each other.
    if (amount != 0) std::atomic_ref{counter}.fetch_add(amount, std::memory_order_relaxed);
}

void add_traffic(totals& into, const connection_status& status) noexcept {
    const traffic& moved = status.moved;
    add(into.tcp_tx, moved.tcp_tx);
    add(into.tcp_rx, moved.tcp_rx);
    if (status.fabric == mode::tcp) return;
    fabric_totals& lanes = into.of(status.fabric);
    add(lanes.smc_tx, moved.smc_tx);
    add(lanes.smc_rx, moved.smc_rx);
    add(lanes.taken_back, moved.taken_back);
    add_all(lanes.sends, moved.lane_sends);
    add_all(lanes.receives, moved.lane_receives);
}

stats_record* stats_for(net_cookie net) noexcept {
    stats_record* record = find(net);
    return record != nullptr ? record : open_stats(net);
}

void count_fallback(stats_record& stats, reason why, role side) noexcept {
    for (fallback_count& entry : stats.fallbacks) {
        // Whoever claims a free entry first names it for good.
        const std::atomic_ref code{entry.code};
        std::uint64_t found = code.load(std::memory_order_relaxed);
        if (found == 0 && code.compare_exchange_strong(found, code_of(why))) found = code_of(why);
        if (found == code_of(why)) return add(entry.count[side == role::client ? 1 : 0]);
    }
}

void count_end(stats_record& stats, const connection_status& status) noexcept {
    add_traffic(stats.counted, status);
    if (status.why == reason::none && status.has_switched == 0) {
        count_fallback(stats, reason::short_lived, status.side);
    }
    std::atomic_ref{stats.last_used}.store(wall_seconds(), std::memory_order_relaxed);
}

}  // namespace usersmc::diag
