#include "core/engine/calls/waits.hpp"

#include <climits>

#include "core/engine/calls/descriptors.hpp"
#include "core/engine/io/pass_through.hpp"
#include "core/engine/io/upgrade_check.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/scratch.hpp"
#include "core/engine/wait/epoll_wait.hpp"
#include "core/engine/wait/poll_wait.hpp"
#include "core/engine/wait/select_wait.hpp"

namespace usersmc::calls {
namespace {

bool is_refused(const timespec* timeout) noexcept {
    return timeout != nullptr && !is_valid_timeout(*timeout);
}

/// As the waits take it: instant{} for a call that does not wait.
instant deadline_of(const timespec* timeout) noexcept {
    if (timeout == nullptr) return never;
    return timeout->tv_sec == 0 && timeout->tv_nsec == 0 ? instant{} : deadline_after(*timeout);
}

template <class Wait>
long wait_under(const sigset_t* mask, Wait wait) {
    front_end::test_cancellation();
    const long result = inside(wait);
    if (result == -EINTR && mask != nullptr) front_end::deliver_signals_under(*mask);
    return result;
}

/// Whether the kernel alone cannot answer for `fd`.
bool needs_us(int fd, kernel_pollers::call& polling) {
    tracked* found = table.find(fd);
    if (found == nullptr) return false;
    if (found->what == tracked::kind::socket) {
        auto& ours = static_cast<socket_entry&>(*found);
        return polling.includes(ours.pollers, [&] { return ours.is_involved(); });
    }
    if (!static_cast<const epoll_set*>(found)->is_lost()) {
        inside([&] { escape::descriptor(fd, diag::reason::nested_epoll, {}); });
    }
    return false;
}

bool needs_us(const pollfd* fds, nfds_t count, kernel_pollers::call& polling) {
    // No open-file limit is higher, and the kernel refuses a longer array unread.
    constexpr nfds_t longest = nfds_t{1} << 30;
    bool needed = false;
    if (fds == nullptr || count > longest || !called_by_program()) return false;
    for (nfds_t i = 0; i < count; ++i) needed = needs_us(fds[i].fd, polling) || needed;
    return needed;
}

bool needs_us(const select_sets& sets, kernel_pollers::call& polling) {
    bool needed = false;
    // With nothing in the table there is no need to read the sets, whose size only the kernel may know.
    if (table.next(0) >= 0)
        sets.for_each([&](int fd, short /*events*/) { needed = needs_us(fd, polling) || needed; });
    return needed;
}

/// Another thread can open a lane while this one sleeps in the kernel, and a reset may then be of our making.
bool may_be_our_error(const pollfd& answer) noexcept {
    const socket_entry* seen = (answer.revents & POLLERR) != 0 ? glimpse<socket_entry>(answer.fd) : nullptr;
    return seen != nullptr && seen->is_involved() && called_by_program();
}

long control_set(int set_fd, int operation, int fd, const epoll_event* event, kernel_call kernel) {
    const bool adds = operation == EPOLL_CTL_ADD;
    const bool is_valid =
        operation == EPOLL_CTL_DEL || ((adds || operation == EPOLL_CTL_MOD) && event != nullptr);
    if (epoll_set* at_hand = is_valid ? try_lock_at<epoll_set>(set_fd) : nullptr) {
        const std::lock_guard guard{*at_hand, std::adopt_lock};
        if (const std::optional<long> result = at_hand->control_recent(operation, fd, event)) return *result;
    }
    const ref<epoll_set> set = look_up<epoll_set>(set_fd);
    const ref<socket_entry> member = look_up<socket_entry>(fd);
    long result = 0;
    if (set && member && is_valid) {
        const std::lock_guard guard{*set};
        result = set->control(operation, *member, fd, event);
    } else {
        result = kernel();
        kernel_pace::stir();
    }
    if (result < 0 || !adds) return result;
    if (!set || !member) {
        escape::descriptor(fd, diag::reason::nested_epoll, "it is in an epoll set that we did not see made");
    } else if ((event->events & EPOLLEXCLUSIVE) != 0) {
        escape::socket(*member, diag::reason::nested_epoll, "EPOLLEXCLUSIVE");
    } else if (member->is_involved()) {
        upgrade_check::joined_set(*member);
    }
    return result;
}

/// A set with no lane in it is left to the kernel, but may get one while the thread sleeps.
class kernel_wait {
public:
    explicit kernel_wait(ref<epoll_set> set) noexcept : set_{std::move(set)} {
        set_->ready.count_sleeper(+1);
    }
    ~kernel_wait() { set_->ready.count_sleeper(-1); }
    kernel_wait(const kernel_wait&) = delete;
    kernel_wait& operator=(const kernel_wait&) = delete;

private:
    ref<epoll_set> set_;
};

/// The most events that one wait returns. They still fit a block that the heap keeps.
constexpr int most_events = (128 * 1024 - 64) / sizeof(epoll_event);

}  // namespace

long poll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask, kernel_call kernel) {
    kernel_pollers::call polling;
    if (is_refused(timeout)) return kernel();
    const instant deadline = deadline_of(timeout);
    if (!needs_us(fds, count, polling)) {
        const long found = kernel();
        if (found <= 0 || std::none_of(fds, fds + count, may_be_our_error)) return found;
    }
    return wait_under(mask, [&] { return poll_with_lanes({fds, count}, deadline, mask); });
}

long select(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
            const sigset_t* mask, function_ref<long(int)> kernel) {
    if (!called_by_program()) return kernel(count);
    const select_sets sets{count, read, write, except};
    kernel_pollers::call polling;
    if (is_refused(timeout) || !needs_us(sets, polling)) return kernel(sets.count);
    return wait_under(mask, [&] { return select_with_lanes(sets, deadline_of(timeout), mask); });
}

long select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout,
            function_ref<long(int)> kernel) {
    if (timeout == nullptr) return select(count, read, write, except, nullptr, nullptr, kernel);
    if (timeout->tv_sec < 0 || timeout->tv_usec < 0 || !called_by_program()) return kernel(count);
    constexpr long per_second = 1'000'000;
    const timespec limit{std::min(timeout->tv_sec, longest_timeout) + timeout->tv_usec / per_second,
                         timeout->tv_usec % per_second * 1000};
    const select_sets sets{count, read, write, except};
    kernel_pollers::call polling;
    if (!needs_us(sets, polling)) return kernel(sets.count);
    const instant deadline = deadline_of(&limit);
    const long result = wait_under(nullptr, [&] { return select_with_lanes(sets, deadline, nullptr); });
    if (deadline == instant{}) return result;
    const timespec left = to_timespec(deadline - clock_now());
    *timeout = {left.tv_sec, left.tv_nsec / 1000};
    return result;
}

long epoll_create(kernel_call kernel) {
    if (!called_by_program()) return make_for_library(kernel);
    return make_lowest_descriptor(kernel, [&](int fd) {
        front_end::watch_forks();
        descriptors::add_epoll_set(fd);
    });
}

long epoll_control(int set, int operation, int fd, const epoll_event* event, kernel_call kernel) {
    if (table.find(fd) == nullptr || !called_by_program())
        return io::pass_through(fd, direction::send, kernel);
    return inside([&] { return control_set(set, operation, fd, event, kernel); });
}

long epoll_wait(int fd, epoll_event* events, int room, const timespec* timeout, const sigset_t* mask,
                function_ref<long(epoll_event*, int)> kernel) {
    // EFAULT comes only when there is an event, so the kernel has to know of them all.
    if (events == nullptr && glimpse<epoll_set>(fd) != nullptr && called_by_program())
        inside([&] { escape::descriptor(fd, diag::reason::nested_epoll, {}); });
    const bool is_valid = events != nullptr && room > 0 &&
                          room <= INT_MAX / static_cast<int>(sizeof(epoll_event)) && !is_refused(timeout);
    ref<epoll_set> set = is_valid && called_by_program() ? look_up<epoll_set>(fd) : ref<epoll_set>{};
    if (!set || (set->is_lost() && !set->has_ever_managed())) return kernel(events, room);
    if (set->is_half_raw()) inside([&] { escape::set(*set, set->obstacle(), true); });
    const scratch<epoll_event, 64> storage{static_cast<std::size_t>(std::min(room, most_events))};
    epoll_event only{};
    const std::span<epoll_event> found = storage.items().empty() ? std::span{&only, 1} : storage.items();
    const auto deliver = [&](long count) {
        if (count > 0) std::copy_n(found.begin(), count, events);
        return count;
    };
    const instant deadline = deadline_of(timeout);
    long harvested = 0;
    if (set->managed_count() == 0) {
        const kernel_wait counted{ref{*set}};
        if (set->managed_count() == 0) {
            harvested = kernel(found.data(), static_cast<int>(found.size()));
            if (harvested <= 0 || !set->has_ever_managed()) return deliver(harvested);
        }
    }
    return wait_under(mask, [&] {
        const ref<epoll_set> held = std::move(set);
        return deliver(epoll_with_lanes(*held, found, static_cast<std::size_t>(harvested), deadline, mask));
    });
}

}  // namespace usersmc::calls
