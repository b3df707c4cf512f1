#include "core/engine/table/table.hpp"
#include "core/engine/wait/arrival_order.hpp"
#include "core/engine/wait/epoll_set.hpp"
#include "core/engine/wait/sleep.hpp"
#include "core/engine/wait/spinner.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc {
namespace {

/// A lane with no event for this many waits is armed and left alone.
constexpr std::uint8_t rounds_until_cold = 250;

unsigned present_events(socket_entry& member) noexcept {
    const std::lock_guard guard{member};
    return member.kernel_events(registration::kernel_interest & ~EPOLLET);
}

}  // namespace

void epoll_set::mark_pending(registration& changed) noexcept {
    if (changed.is_pending.exchange(true)) return;
    registration* next = pending_.load();
    do {
        changed.next_pending = next;
    } while (!pending_.compare_exchange_weak(next, &changed));
    if (next == nullptr) ring_for_sleepers();
}

void epoll_set::ring_for_sleepers() noexcept {
    if (sleepers_.load() > 0) bells::ring(bell_.load());
}

void epoll_set::make_hot(registration& known) noexcept {
    known.idle_rounds = 0;
    if (known.is_managed && !known.list_hook<hot_tag>::is_linked()) hot_.push_back(known);
}

void epoll_set::take_pending() noexcept {
    if (pending_.load() == nullptr) return;
    for (registration* rest = pending_.exchange(nullptr); rest != nullptr;) {
        registration& changed = *std::exchange(rest, rest->next_pending);
        changed.is_pending.store(false);
        make_hot(changed);
    }
}

/// Takes our own events out of what the kernel has returned, and returns how many of the program's are left.
/// They are stale if another thread may have absorbed later ones first.
std::size_t epoll_set::absorb(std::span<epoll_event> harvested, bool is_stale, instant now,
                              arrival_order& order) noexcept {
    std::size_t kept = 0;
    bool had_news = false;
    bool has_rung = false;
    for (const epoll_event event : harvested) {
        const auto fd = static_cast<int>(event.data.u64);
        const std::uint64_t rank = ++kernel_events_seen_;
        if (!has_ever_managed() || event.data.u64 != tagged(fd)) {
            harvested[kept++] = event;
            order.note({}, rank);
        } else if (fd == bell_number) {
            has_rung = true;
            continue;
        } else if (const ref<socket_entry> member = look_up<socket_entry>(fd)) {
            if (registration* known = find(*member, fd)) {
                known->kernel_reported(is_stale ? present_events(*member) : event.events, round_);
                known->kernel_rank = rank;
                make_hot(*known);
            }
        }
        had_news = true;
    }
    if (has_rung) control_thread::poll_fabrics(true);
    pace_.asked(now, had_news);
    return kept;
}

std::size_t epoll_set::harvest(std::span<epoll_event> room, instant now, arrival_order& order) noexcept {
    // Our own events can fill a small array, with the program's behind them. The kernel takes turns, so one
    // call for each of ours is enough.
    for (int ours_left = managed_.load() + 1;; --ours_left) {
        pace_.asking();
        const long count = sys::call(SYS_epoll_pwait, fd_, room.data(), room.size(), 0, nullptr, 0);
        const std::size_t kept =
            absorb(room.first(static_cast<std::size_t>(std::max(count, 0L))), false, now, order);
        if (count < std::ssize(room)) return kept;
        pace_.asked(now, true);
        if (kept > 0 || ours_left == 0) return kept;
    }
}

/// With the socket locked. Arms it, and returns whether it can be left alone.
bool epoll_set::cool(registration& known) noexcept {
    known.arm(bell_.load());
    return known.due_events(round_) == 0;
}

/// Reports each registration once in a round.
epoll_set::scan_result epoll_set::scan(std::span<epoll_event> room, bool cool_all, bool is_first,
                                       spinner& waiter, arrival_order& order) noexcept {
    take_pending();
    scan_result result;
    registration* unneeded = nullptr;
    auto at = hot_.begin();
    while (at != hot_.end() && result.count < room.size()) {
        registration& each = *at;
        if (each.reported_in_round == round_) {
            ++at;
            continue;
        }
        const std::lock_guard guard{*each.socket};
        const unsigned due = each.due_events(round_);
        if (each.is_on_lane) waiter.consider(*each.socket);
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
        if (stays || !cool(each)) {
            ++at;
            continue;
        }
        at = hot_.erase(at);
        if (each.socket->is_plain() && each.is_level_triggered()) unneeded = &each;
    }
    // Those that found no room come first next time.
    if (at != hot_.begin()) hot_.splice(hot_.begin(), hot_, at, hot_.end());
    if (unneeded != nullptr) hand_back_if_plain(*unneeded);
    return result;
}

/// What a peer sent elsewhere before the bytes that were found may have come after we had looked there.
std::size_t epoll_set::add_earlier_events(std::span<epoll_event> events, std::size_t count, bool may_harvest,
                                          spinner& waiter, arrival_order& order) noexcept {
    if (may_harvest && (order.follows() & send_stamp::after_kernel) != 0)
        count += harvest(events.subspan(count), clock_now(), order);
    control_thread::poll_fabrics(false);
    return count + scan(events.subspan(count), sleepers_.load() > 0, false, waiter, order).count;
}

long epoll_set::wait(std::span<epoll_event> events, std::size_t harvested, instant deadline,
                     const sigset_t* mask) {
    spinner waiter;
    bool is_fresh = harvested > 0;
    bool wants_sleep = false;
    std::uint64_t own_round = 0;
    for (bool is_first = true;; is_first = false) {
        control_thread::poll_fabrics(false);
        std::unique_lock guard{*this};
        const instant now = clock_now();
        const bool is_late = now >= deadline;
        const bool is_overtaken = own_round != round_;
        own_round = ++round_;
        arrival_order order;
        std::size_t count = is_fresh ? absorb(events.first(harvested), is_overtaken, now, order) : 0;
        take_pending();
        // With nothing hot, the sleep itself asks the kernel.
        bool has_asked = is_fresh && harvested < events.size();
        if (!is_fresh && (hot_.empty() || wants_sleep ? is_late : pace_.is_due(now))) {
            const std::size_t share = lanes_go_first_ && !hot_.empty() ? events.size() / 2 : events.size();
            if (share > 0) count = harvest(events.first(share), now, order);
            has_asked = share > 0;
        }
        const scan_result found =
            scan(events.subspan(count), wants_sleep || sleepers_.load() > 0, is_first, waiter, order);
        count += found.count;
        // A second harvest would repeat the level-triggered events of the first.
        if (order.follows() != 0 && count < events.size())
            count = add_earlier_events(events, count, count == found.count, waiter, order);
        order.arrange(events);
        lanes_go_first_ = count == events.size() && !lanes_go_first_;
        is_fresh = false;
        if (count > 0 || (is_late && has_asked)) {
            if (!hot_.empty()) ring_for_sleepers();
            waiter.finish(now, found.count > 0);
            return static_cast<long>(count);
        }
        if (is_late) pace_.asked(now, true);
        if (is_late || (!wants_sleep && waiter.keep_looking(now, found.on_lane))) {
            guard.unlock();
            sys::relax();
            continue;
        }
        wants_sleep = true;
        if (!hot_.empty()) continue;
        const long result = doze(guard, events, deadline, mask);
        if (result < 0) return result;
        harvested = static_cast<std::size_t>(result);
        is_fresh = true;
        wants_sleep = false;
    }
}

/// Returns how many events the kernel has put in `events`, or a negative errno.
long epoll_set::doze(std::unique_lock<epoll_set>& guard, std::span<epoll_event> events, instant deadline,
                     const sigset_t* mask) {
    struct sleeper {
        epoll_set& set;
        ~sleeper() { set.count_sleeper(-1); }
    } const counted{*this};
    count_sleeper(+1);
    pace_.asking();
    const int fd = fd_;
    guard.unlock();
    return sleep::in_epoll(fd, events, pending_.load() != nullptr ? instant{} : deadline, mask);
}

}  // namespace usersmc
