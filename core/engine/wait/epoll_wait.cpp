#include "core/engine/wait/epoll_wait.hpp"

#include "core/connection/on_tcp.hpp"
#include "core/control/sleepers.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/arrival_order.hpp"
#include "core/engine/wait/sleep.hpp"
#include "core/engine/wait/waiter.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc {
namespace {

unsigned present_events(socket_entry& member) noexcept {
    const std::lock_guard guard{member};
    return on_tcp::poll(member, registration::kernel_interest & ~EPOLLET);
}

/// A waiter's sources for an epoll set.
class epoll_sources {
public:
    epoll_sources(epoll_set& set, std::span<epoll_event> events, std::size_t harvested) noexcept
        : set_{set}, ready_{set.ready}, events_{events}, harvested_{harvested}, is_fresh_{harvested > 0} {}

    finding look(waiter& wait) {
        poll_fabrics();
        const std::lock_guard guard{set_};
        const instant now = wait.now();
        const bool is_overtaken = own_round_ != ready_.round();
        own_round_ = ready_.next_round();
        arrival_order order;
        std::size_t count = is_fresh_ ? absorb(events_.first(harvested_), is_overtaken, now, order) : 0;
        ready_.take_pending();
        set_.follow_leaving();
        // With nothing hot, the sleep itself asks the kernel.
        const bool is_cold = ready_.hot().empty();
        bool has_asked = is_fresh_ && harvested_ < events_.size();
        if (!std::exchange(is_fresh_, false) &&
            (is_cold || wants_sleep_ ? wait.is_late() : set_.pace.is_due(now))) {
            const std::size_t share = set_.lanes_go_first && !is_cold ? events_.size() / 2 : events_.size();
            if (share > 0) count = harvest(events_.first(share), now, order);
            has_asked = share > 0;
        }
        const ready_list::scan_result found =
            scan(count, wants_sleep_, std::exchange(is_first_, false), wait, order);
        count += found.count;
        // A second harvest would repeat the level-triggered events of the first.
        if (order.follows() != 0 && count < events_.size())
            count = add_earlier_events(count, count == found.count, wait, order);
        order.arrange(events_);
        set_.lanes_go_first = count == events_.size() && !set_.lanes_go_first;
        const bool is_late = count == 0 && wait.is_late();
        if ((count > 0 || (is_late && has_asked)) && !ready_.hot().empty()) ready_.ring_for_sleepers();
        if (is_late && !has_asked) set_.pace.asked(now, true);
        return {static_cast<long>(count), found.on_lane && !wants_sleep_, found.count > 0, has_asked};
    }

    long sleep(waiter& wait) {
        std::unique_lock guard{set_};
        wants_sleep_ = !ready_.hot().empty();
        if (wants_sleep_) return 0;
        struct sleeper {
            ready_list& list;
            ~sleeper() { list.count_sleeper(-1); }
        } const counted{ready_};
        ready_.count_sleeper(+1);
        set_.pace.asking();
        const int fd = set_.fd();
        guard.unlock();
        const instant deadline = ready_.has_pending() ? instant{} : wait.deadline;
        pollfd whole{fd, POLLIN, 0};
        const std::optional<long> led = sleep::as_leader({&whole, 1}, deadline, wait.mask);
        const long result = led.value_or(0) < 0 ? *led
                            : led               ? sleep::in_epoll(number(), events_, instant{}, wait.mask)
                                                : sleep::in_epoll(fd, events_, deadline, wait.mask);
        harvested_ = static_cast<std::size_t>(std::max(result, 0L));
        is_fresh_ = true;
        return result;
    }

private:
    /// It changes if another thread closes the set.
    int number() noexcept {
        const std::lock_guard guard{set_};
        return set_.fd();
    }

    void poll_fabrics() const noexcept {
        if (ready_.has_armed() || sleepers::watched.load()) control_thread::poll_fabrics(false);
    }

    /// Takes our own events out of what the kernel has returned, and returns how many of the program's are
    /// left. They are stale if another thread may have absorbed later ones first.
    std::size_t absorb(std::span<epoll_event> harvested, bool is_stale, instant now,
                       arrival_order& order) noexcept {
        std::size_t kept = 0;
        bool had_news = false;
        bool has_rung = false;
        for (const epoll_event event : harvested) {
            const std::optional<int> fd = set_.own_number(event);
            const std::uint64_t rank = ++set_.kernel_events_seen;
            if (!fd) {
                harvested[kept++] = event;
                order.note({}, rank);
            } else if (*fd == epoll_set::bell_number) {
                has_rung = true;
                continue;
            } else if (const ref<socket_entry> member = look_up<socket_entry>(*fd)) {
                if (registration* known = set_.find(*member, *fd)) {
                    known->kernel_reported(is_stale ? present_events(*member) : event.events, ready_.round());
                    known->kernel_rank = rank;
                    ready_.make_hot(*known);
                }
            }
            had_news = true;
        }
        if (has_rung) control_thread::poll_fabrics(true);
        set_.pace.asked(now, had_news);
        return kept;
    }

    std::size_t harvest(std::span<epoll_event> room, instant now, arrival_order& order) noexcept {
        // Our own events can fill a small array, with the program's behind them. The kernel takes turns, so
        // one call for each of ours is enough.
        for (int ours_left = set_.managed_count() + 1;; --ours_left) {
            set_.pace.asking();
            const long count = sys::call(SYS_epoll_pwait, set_.fd(), room.data(), room.size(), 0, nullptr, 0);
            const std::size_t kept =
                absorb(room.first(static_cast<std::size_t>(std::max(count, 0L))), false, now, order);
            if (count < std::ssize(room)) return kept;
            set_.pace.asked(now, true);
            if (kept > 0 || ours_left == 0) return kept;
        }
    }

    ready_list::scan_result scan(std::size_t used, bool cool_all, bool is_first, waiter& wait,
                                 arrival_order& order) noexcept {
        const ready_list::scan_result found =
            ready_.scan(events_.subspan(used), cool_all || ready_.has_sleepers(), is_first, wait, order);
        if (found.unneeded != nullptr) set_.hand_back_if_plain(*found.unneeded);
        return found;
    }

    /// What a peer sent elsewhere before the bytes that were found may have come after we had looked there.
    std::size_t add_earlier_events(std::size_t count, bool may_harvest, waiter& wait,
                                   arrival_order& order) noexcept {
        if (may_harvest && (order.follows() & send_stamp::after_kernel) != 0)
            count += harvest(events_.subspan(count), clock_now(), order);
        poll_fabrics();
        return count + scan(count, false, false, wait, order).count;
    }

    epoll_set& set_;
    ready_list& ready_;
    std::span<epoll_event> events_;
    std::size_t harvested_;
    std::uint64_t own_round_ = 0;
    bool is_fresh_;
    bool is_first_ = true;
    bool wants_sleep_ = false;
};

}  // namespace

long epoll_with_lanes(epoll_set& set, std::span<epoll_event> events, std::size_t harvested, instant deadline,
                      const sigset_t* mask) {
    epoll_sources sources{set, events, harvested};
    return waiter{deadline, mask}.wait(sources);
}

}  // namespace usersmc
