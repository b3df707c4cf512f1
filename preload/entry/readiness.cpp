#include "preload/entry/waiting.hpp"
#include "preload/process/escape.hpp"
#include "preload/runtime/real.hpp"
#include "preload/table/table.hpp"
#include "preload/wait/poll_wait.hpp"
#include "preload/wait/select_wait.hpp"

// libc 2.36 wrongly declares that poll only writes its array.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

using namespace usersmc;

extern "C" [[noreturn]] void __chk_fail();

namespace {

/// Whether the kernel alone cannot answer for `fd`.
bool needs_us(int fd, kernel_pollers::call& polling) {
    tracked* found = table.find(fd);
    if (found == nullptr) return false;
    if (found->what == tracked::kind::socket) {
        auto& ours = static_cast<socket_entry&>(*found);
        return polling.includes(ours.pollers, [&] { return ours.is_involved(); });
    }
    if (!static_cast<const epoll_set*>(found)->has_escaped()) {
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

}  // namespace

USERSMC_EXPORT int poll(pollfd* fds, nfds_t count, int timeout) {
    kernel_pollers::call polling;
    if (!needs_us(fds, count, polling)) return real::poll(fds, count, timeout);
    return wait_as_libc(nullptr, [&] {
        return poll_with_lanes({fds, count}, deadline_of(timeout), nullptr);
    });
}
USERSMC_ALIAS(__poll, poll);

USERSMC_EXPORT int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
    kernel_pollers::call polling;
    if ((timeout != nullptr && !is_valid_timeout(*timeout)) || !needs_us(fds, count, polling))
        return real::ppoll(fds, count, timeout, mask);
    return wait_as_libc(mask, [&] { return poll_with_lanes({fds, count}, deadline_of(timeout), mask); });
}

USERSMC_EXPORT int __poll_chk(pollfd* fds, nfds_t count, int timeout, size_t room) {
    if (room / sizeof(pollfd) < count) __chk_fail();
    return poll(fds, count, timeout);
}

USERSMC_EXPORT int __ppoll_chk(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask,
                               size_t room) {
    if (room / sizeof(pollfd) < count) __chk_fail();
    return ppoll(fds, count, timeout, mask);
}

USERSMC_EXPORT int select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
    if (!called_by_program()) return real::select(count, read, write, except, timeout);
    const select_sets sets{count, read, write, except};
    kernel_pollers::call polling;
    if ((timeout != nullptr && (timeout->tv_sec < 0 || timeout->tv_usec < 0)) || !needs_us(sets, polling)) {
        return real::select(sets.count, read, write, except, timeout);
    }
    constexpr long per_second = 1'000'000;
    timespec limit{};
    if (timeout != nullptr) {
        limit = {std::min(timeout->tv_sec, longest_timeout) + timeout->tv_usec / per_second,
                 timeout->tv_usec % per_second * 1000};
    }
    const instant deadline = deadline_of(timeout == nullptr ? nullptr : &limit);
    return wait_as_libc(nullptr, [&] {
        const long result = select_with_lanes(sets, deadline, nullptr);
        if (timeout != nullptr && deadline != instant{}) {
            const timespec left = to_timespec(deadline - clock_now());
            *timeout = {left.tv_sec, left.tv_nsec / 1000};
        }
        return result;
    });
}
USERSMC_ALIAS(__select, select);

USERSMC_EXPORT int pselect(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
                           const sigset_t* mask) {
    if (!called_by_program()) return real::pselect(count, read, write, except, timeout, mask);
    const select_sets sets{count, read, write, except};
    kernel_pollers::call polling;
    if ((timeout != nullptr && !is_valid_timeout(*timeout)) || !needs_us(sets, polling)) {
        return real::pselect(sets.count, read, write, except, timeout, mask);
    }
    return wait_as_libc(mask, [&] { return select_with_lanes(sets, deadline_of(timeout), mask); });
}
