#include "core/engine/calls/waits.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

// libc 2.36 wrongly declares that poll only writes its array.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

extern "C" [[noreturn]] void __chk_fail();

USERSMC_EXPORT int poll(pollfd* fds, nfds_t count, int timeout) {
    return as_libc([&] {
        return calls::poll(fds, count, calls::milliseconds{timeout}.timeout(), nullptr,
                           call_of(real::poll, fds, count, timeout));
    });
}
USERSMC_ALIAS(__poll, poll);

USERSMC_EXPORT int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
    return as_libc([&] {
        return calls::poll(fds, count, timeout, mask, call_of(real::ppoll, fds, count, timeout, mask));
    });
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
    return as_libc([&] {
        return calls::select(count, read, write, except, timeout, [&](int needed) {
            return call_of(real::select, needed, read, write, except, timeout)();
        });
    });
}
USERSMC_ALIAS(__select, select);

USERSMC_EXPORT int pselect(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
                           const sigset_t* mask) {
    return as_libc([&] {
        return calls::select(count, read, write, except, timeout, mask, [&](int needed) {
            return call_of(real::pselect, needed, read, write, except, timeout, mask)();
        });
    });
}

USERSMC_EXPORT int epoll_create(int size) noexcept {
    return as_libc([&] { return calls::epoll_create(call_of(real::epoll_create, size)); });
}

USERSMC_EXPORT int epoll_create1(int flags) noexcept {
    return as_libc([&] { return calls::epoll_create(call_of(real::epoll_create1, flags)); });
}

USERSMC_EXPORT int epoll_ctl(int set, int operation, int fd, epoll_event* event) noexcept {
    return as_libc([&] {
        return calls::epoll_control(set, operation, fd, event,
                                    call_of(real::epoll_ctl, set, operation, fd, event));
    });
}

USERSMC_EXPORT int epoll_wait(int set, epoll_event* events, int room, int timeout) {
    return as_libc([&] {
        return calls::epoll_wait(set, events, room, calls::milliseconds{timeout}.timeout(), nullptr,
                                 [&](epoll_event* into, int size) {
                                     return call_of(real::epoll_wait, set, into, size, timeout)();
                                 });
    });
}

USERSMC_EXPORT int epoll_pwait(int set, epoll_event* events, int room, int timeout, const sigset_t* mask) {
    return as_libc([&] {
        return calls::epoll_wait(set, events, room, calls::milliseconds{timeout}.timeout(), mask,
                                 [&](epoll_event* into, int size) {
                                     return call_of(real::epoll_pwait, set, into, size, timeout, mask)();
                                 });
    });
}

USERSMC_EXPORT int epoll_pwait2(int set, epoll_event* events, int room, const timespec* timeout,
                                const sigset_t* mask) {
    return as_libc([&] {
        return calls::epoll_wait(set, events, room, timeout, mask, [&](epoll_event* into, int size) {
            return call_of(real::epoll_pwait2, set, into, size, timeout, mask)();
        });
    });
}
