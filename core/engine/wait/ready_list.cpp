#include "core/engine/wait/ready_list.hpp"

#include "core/engine/wait/arrival_order.hpp"
#include "core/engine/wait/waiter.hpp"

namespace usersmc {
namespace {

/// A lane with no event for this many waits is armed and left alone.
constexpr std::uint8_t rounds_until_cold = 250;
constexpr int fetched_ahead = 4;
constexpr int pauses_per_look = 24;

}  // namespace

void ready_list::mark_pending(registration& changed) noexcept {
    if (changed.is_pending.exchange(true)) return;
    registration* next = pending_.load();
    do {
        changed.next_pending = next;
    } while (!pending_.compare_exchange_weak(next, &changed));
    if (next == nullptr) ring_for_sleepers();
}

void ready_list::ring_for_sleepers() noexcept {
    if (has_sleepers()) bells::ring(bell.load());
}

void ready_list::set_armed(registration& known, bool is_armed) noexcept {
    constexpr auto relaxed = std::memory_order_relaxed;
    if (std::exchange(known.is_armed, is_armed) != is_armed)
        armed_.store(armed_.load(relaxed) + (is_armed ? 1 : -1), relaxed);
}

void ready_list::make_hot(registration& known) noexcept {
    set_armed(known, false);
    known.idle_rounds = 0;
    if (known.is_managed && !known.list_hook<hot_tag>::is_linked()) hot_.push_back(known);
}

void ready_list::take_pending() noexcept {
    if (!has_pending()) return;
    for (registration* rest = pending_.exchange(nullptr); rest != nullptr;) {
        registration& changed = *std::exchange(rest, rest->next_pending);
        changed.is_pending.store(false);
        make_hot(changed);
    }
}

void ready_list::remove(registration& known) noexcept {
    take_pending();
    set_armed(known, false);
    if (known.list_hook<hot_tag>::is_linked()) hot_.erase(hot_.iterator_to(known));
}

void ready_list::forget_parent() noexcept {
    sleepers_.store(0);
    pending_.store(nullptr);
    bell.store(futex_bell);
}

ready_list::scan_result ready_list::scan(std::span<epoll_event> room, bool cool_all, bool is_first,
                                         waiter& wait, arrival_order& order) noexcept {
    take_pending();
    scan_result result;
    auto at = hot_.begin();
    // A whole look takes longer than an answer's way, so a spin on one lane is mostly spent on its cursor.
    const bool awaits_answer = wait.is_spinning() && !wait.is_late() && own_thread.batches.has_just_sent() &&
                               at != hot_.end() && std::next(at) == hot_.end();
    // Each lane's cursor is in another core's cache, so several are fetched at once.
    auto ahead = at;
    for (int i = 0; i < fetched_ahead && ahead != hot_.end(); ++i) (ahead++)->prefetch();
    while (at != hot_.end() && result.count < room.size()) {
        if (ahead != hot_.end()) (ahead++)->prefetch();
        registration& each = *at;
        if (each.reported_in_round == round_) {
            ++at;
            continue;
        }
        const std::lock_guard guard{*each.socket};
        if (awaits_answer && each.is_on_lane) each.socket->current_stream().watch(pauses_per_look);
        const unsigned due = each.due_events(round_);
        if (each.is_on_lane) wait.consider(*each.socket);
        result.on_lane = result.on_lane || each.is_on_lane;
        if (due != 0) {
            order.note(each.stamp, each.kernel_rank);
            room[result.count++] = {due, each.interest.data};
            each.reported();
            each.reported_in_round = round_;
        } else if (is_first) {
            ++each.idle_rounds;
        }
        const bool stays = due != 0 ? !cool_all || each.is_level_triggered()
                                    : !cool_all && each.is_on_lane && each.idle_rounds < rounds_until_cold;
        if (!stays) each.arm(bell.load());
        if (stays || each.due_events(round_) != 0) {
            ++at;
            continue;
        }
        at = hot_.erase(at);
        set_armed(each, each.is_listed && !each.is_spent);
        if (each.socket->is_plain() && each.is_level_triggered()) result.unneeded = &each;
    }
    // Those that found no room come first next time.
    if (at != hot_.begin()) hot_.splice(hot_.begin(), hot_, at, hot_.end());
    return result;
}

}  // namespace usersmc
