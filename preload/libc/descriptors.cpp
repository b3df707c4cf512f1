#include <climits>

#include "core/engine/calls/descriptors.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

USERSMC_EXPORT int close(int fd) {
    return as_libc([&] { return calls::close(fd, call_of(real::close, fd)); });
}
USERSMC_ALIAS(__close, close);

USERSMC_EXPORT int close_range(unsigned first, unsigned last, int flags) noexcept {
    return as_libc([&] {
        return calls::close_range(first, last, static_cast<unsigned>(flags),
                                  call_of(real::close_range, first, last, flags));
    });
}

USERSMC_EXPORT void closefrom(int first) noexcept {
    if (!called_by_program()) return real::closefrom(first);
    calls::close_range(static_cast<unsigned>(std::max(first, 0)), UINT_MAX, [](unsigned from, unsigned to) {
        if (to == UINT_MAX) {
            real::closefrom(static_cast<int>(from));
        } else if (sys::call(SYS_close_range, from, to, 0) < 0) {
            for (unsigned fd = from; fd <= to; ++fd) sys::close(static_cast<int>(fd));
        }
        return 0L;
    });
}

USERSMC_EXPORT int dup(int fd) noexcept {
    return as_libc([&] { return calls::duplicate(fd, call_of(real::dup, fd)); });
}

USERSMC_EXPORT int dup2(int fd, int target) noexcept {
    return as_libc([&] { return calls::duplicate_onto(fd, target, 0, call_of(real::dup2, fd, target)); });
}
USERSMC_ALIAS(__dup2, dup2);

USERSMC_EXPORT int dup3(int fd, int target, int flags) noexcept {
    return as_libc(
        [&] { return calls::duplicate_onto(fd, target, flags, call_of(real::dup3, fd, target, flags)); });
}

// The third argument of these two, if there is one, is a word.
USERSMC_EXPORT int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    const long word = va_arg(arguments, long);
    va_end(arguments);
    // A process group comes back as a small negative number.
    if (command == F_GETOWN && !hidden_fd::is_hidden(fd)) return real::fcntl(fd, command);
    return as_libc(
        [&] { return calls::control_file(fd, command, word, call_of(real::fcntl, fd, command, word)); });
}
USERSMC_ALIAS(fcntl64, fcntl);
USERSMC_ALIAS(__fcntl, fcntl);

USERSMC_EXPORT int ioctl(int fd, unsigned long request, ...) noexcept {
    va_list arguments;
    va_start(arguments, request);
    void* const word = va_arg(arguments, void*);
    va_end(arguments);
    return as_libc([&] {
        return calls::control_device(fd, static_cast<unsigned>(request), word,
                                     call_of(real::ioctl, fd, request, word));
    });
}

USERSMC_EXPORT int sockatmark(int fd) noexcept {
    int at_mark = 0;
    return ioctl(fd, SIOCATMARK, &at_mark) < 0 ? -1 : at_mark;
}

USERSMC_EXPORT int pidfd_getfd(int process, int fd, unsigned flags) noexcept {
    return static_cast<int>(syscall(SYS_pidfd_getfd, process, fd, flags));
}

// Boost.Asio makes these for the control plane.
USERSMC_EXPORT int eventfd(unsigned count, int flags) noexcept {
    calls::before_issuing();
    return calls::issued(
        as_libc([&] { return calls::make_for_library(call_of(real::eventfd, count, flags)); }));
}

USERSMC_EXPORT int timerfd_create(clockid_t clock, int flags) noexcept {
    calls::before_issuing();
    return calls::issued(
        as_libc([&] { return calls::make_for_library(call_of(real::timerfd_create, clock, flags)); }));
}
