#include "core/diag/tally.hpp"

#include <new>

#include "base/hidden_fd.hpp"
#include "core/diag/off_switch.hpp"
#include "core/diag/process.hpp"
#include "core/diag/status_file.hpp"
#include "core/diag/sweep.hpp"

namespace usersmc::diag::tally {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);
constexpr std::size_t words_per_record = counts_status{}.words.size();
constexpr std::size_t count_records = (totals_words{}.size() + words_per_record - 1) / words_per_record;
/// Room for 75 reasons.
constexpr std::size_t fallback_records = 5;

struct namespace_tally {
    net_cookie net = 0;
    std::array<status_record*, count_records + fallback_records> records{};
    const namespace_tally* next = nullptr;
};

// Entries are added under the descriptor guard, whole, and never changed or freed, so readers need no lock.
constinit std::atomic<const namespace_tally*> tallies{nullptr};

const namespace_tally* look_up(net_cookie net) noexcept {
    const namespace_tally* entry = tallies.load(std::memory_order_acquire);
    while (entry != nullptr && entry->net != net) entry = entry->next;
    return entry;
}

bool acquire_records(namespace_tally& entry) noexcept {
    for (status_record*& record : entry.records) {
        record = status_file::acquire();
        if (record != nullptr && status_file::is_published(*record)) continue;
        for (status_record* taken : entry.records) {
            if (taken != nullptr) status_file::release(taken);
        }
        return false;
    }
    return true;
}

void label_records(const namespace_tally& entry) noexcept {
    for (std::size_t i = 0; i < entry.records.size(); ++i) {
        status_record& record = *entry.records[i];
        const record_change change{record};
        if (i < count_records) {
            record.counts = {.net = entry.net, .first_word = i * words_per_record};
        } else {
            record.fallbacks = {.net = entry.net};
        }
        const record_kind kind = i < count_records ? record_kind::counts : record_kind::fallbacks;
        std::atomic_ref{record.head.kind}.store(kind, std::memory_order_relaxed);
    }
}

const namespace_tally* tally_for(net_cookie net) noexcept {
    if (const namespace_tally* known = look_up(net); known != nullptr || is_sandboxed()) return known;
    const descriptor_guard guard;
    if (const namespace_tally* known = look_up(net)) return known;
    auto* made = new (std::nothrow) namespace_tally{.net = net, .next = tallies.load()};
    if (made == nullptr || !acquire_records(*made)) {
        delete made;
        return nullptr;
    }
    label_records(*made);
    tallies.store(made, std::memory_order_release);
    off_switch::follow_markers(net);
    sweep_if_due(net);
    return made;
}

/// Counters are independent of each other.
void increase(std::uint64_t& counter, std::uint64_t amount) noexcept {
    if (amount != 0) std::atomic_ref{counter}.fetch_add(amount, std::memory_order_relaxed);
}

/// `word` is a place in `totals`.
void increase(const namespace_tally& entry, std::size_t word, std::uint64_t amount) noexcept {
    increase(entry.records[word / words_per_record]->counts.words[word % words_per_record], amount);
}

void add_fallback(const namespace_tally& entry, reason why, role side) noexcept {
    for (status_record* record : std::span{entry.records}.subspan(count_records)) {
        for (fallback_count& counted : record->fallbacks.entries) {
            // Whoever claims a free entry first names it for good.
            const std::atomic_ref code{counted.code};
            std::uint64_t found = code.load(std::memory_order_relaxed);
            if (found == 0 && code.compare_exchange_strong(found, code_of(why))) found = code_of(why);
            if (found == code_of(why)) return increase(counted.count[side == role::client ? 1 : 0], 1);
        }
    }
}

}  // namespace

void prepare(net_cookie net) noexcept {
    tally_for(net);
}

void add(net_cookie net, const totals& more) noexcept {
    const namespace_tally* entry = tally_for(net);
    if (entry == nullptr) return;
    const auto words = std::bit_cast<totals_words>(more);
    for (std::size_t i = 0; i < words.size(); ++i) {
        if (words[i] != 0) increase(*entry, i, words[i]);
    }
}

void add_connection(net_cookie net, role side) noexcept {
    if (const namespace_tally* entry = tally_for(net))
        increase(*entry, offsetof(totals, connections) / word_size + (side == role::client ? 1 : 0), 1);
}

void add_end(const connection_status& status, bool counts_outcome) noexcept {
    const namespace_tally* entry = tally_for(status.net);
    if (entry == nullptr) return;
    const verdict outcome = verdict_on(status, true);
    if (counts_outcome && outcome.transport == mode::tcp) add_fallback(*entry, outcome.why, status.side);
    // Brief connections are many, and have nothing else to add.
    if (status.fabric == mode::tcp) {
        increase(*entry, offsetof(totals, tcp_tx) / word_size, status.moved.tcp_tx);
        return increase(*entry, offsetof(totals, tcp_rx) / word_size, status.moved.tcp_rx);
    }
    totals more;
    add_traffic(more, status);
    if (counts_outcome) add_outcome(more, status, outcome);
    add(status.net, more);
}

void add_waiting(net_cookie net, mode fabric, duration spun, bool has_slept) noexcept {
    const namespace_tally* entry = look_up(net);
    if (entry == nullptr) return;
    const std::size_t lanes = fabric == mode::smcr ? offsetof(totals, smcr) : offsetof(totals, smcd);
    increase(*entry, (lanes + offsetof(fabric_totals, spin_nanoseconds)) / word_size,
             static_cast<std::uint64_t>(spun / 1ns));
    increase(*entry, (lanes + offsetof(fabric_totals, wake_ups)) / word_size, has_slept ? 1 : 0);
}

void forget_all() noexcept {
    tallies.store(nullptr);
}

}  // namespace usersmc::diag::tally
