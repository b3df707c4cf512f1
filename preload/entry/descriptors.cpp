#include <linux/sockios.h>

#include <climits>
#include <forward_list>

#include "preload/entry/closing.hpp"
#include "preload/entry/making.hpp"
#include "preload/io/options.hpp"
#include "preload/io/route.hpp"
#include "preload/io/urgent.hpp"
#include "preload/process/escape.hpp"
#include "preload/runtime/lifting.hpp"
#include "preload/runtime/real.hpp"
#include "preload/runtime/vfork.hpp"

using namespace usersmc;

namespace {

bool is_ours_to_hide(int fd) noexcept {
    return called_by_program() && hidden_fd::is_hidden(fd);
}

int follow_copy(int fd, int copy) {
    if (copy >= 0 && called_by_program() && (table.find(fd) != nullptr || table.find(copy) != nullptr)) {
        inside([&] { descriptors::duplicated(fd, copy); });
    }
    return copy;
}

template <class Kernel>
int duplicate(int fd, Kernel kernel) {
    // The guard keeps our own passing descriptors off the lowest free number.
    const auto guarded = [&] {
        const descriptor_guard guard;
        return from_libc(kernel());
    };
    return follow_copy(fd, make_descriptor([&] { return to_libc_int(inside(guarded)); }));
}

bool is_within_limit(int fd) noexcept {
    rlimit limit{};
    return sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit) < 0 ||
           static_cast<rlim_t>(fd) < limit.rlim_cur;
}

template <class Kernel>
int duplicate_onto(int fd, int target, Kernel kernel) {
    if (!called_by_program()) return kernel();
    if (hidden_fd::is_hidden(fd)) return to_libc_int(-EBADF);
    if (fd == target) return kernel();
    const io::sending_on_tcp replaced{target};
    const io::sending_on_tcp copied{table.find(target) != nullptr ? fd : -1};
    const long result = inside([&]() -> long {
        const bool is_taken = table.find(target) != nullptr || hidden_fd::is_hidden(target);
        if (is_taken && (sys::call(SYS_fcntl, fd, F_GETFD) < 0 || !is_within_limit(target))) return -EBADF;
        descriptors::closing(target);
        descriptors::vacate(target);
        if (!is_taken && table.find(fd) != nullptr && sys::call(SYS_fcntl, target, F_GETFD) >= 0) {
            escape::descriptor(fd, diag::reason::escaped_stdio,
                               "it replaced a file that stdio may have open");
        }
        const descriptor_guard guard;
        if (hidden_fd::is_hidden(target) && !vfork_child::is_running()) return -EBUSY;
        return from_libc(kernel());
    });
    kernel_pace::stir();
    return follow_copy(fd, to_libc_int(result));
}

/// Closes the stretches between our own descriptors.
template <class CloseStretch>
long close_around_ours(unsigned first, unsigned last, CloseStretch close_stretch) {
    const int from = static_cast<int>(std::min<unsigned>(first, INT_MAX));
    std::forward_list<io::sending_on_tcp> in_order;
    for (int fd = table.next(from); fd >= 0 && static_cast<unsigned>(fd) <= last; fd = table.next(fd + 1)) {
        if (io::sending_on_tcp::is_needed(fd)) in_order.emplace_front(fd);
        descriptors::closing(fd);
    }
    const descriptor_guard guard;
    long result = 0;
    for (int ours = hidden_fd::next_hidden(from);
         ours >= 0 && static_cast<unsigned>(ours) <= last && result == 0;
         ours = hidden_fd::next_hidden(ours + 1)) {
        if (first < static_cast<unsigned>(ours))
            result = close_stretch(first, static_cast<unsigned>(ours) - 1);
        first = static_cast<unsigned>(ours) + 1;
    }
    kernel_pace::stir();
    return result == 0 && first <= last ? close_stretch(first, last) : result;
}

void follow_status_flags(int fd, int changed, int flags) {
    if (!io::is_ours(fd)) return;
    inside([&] {
        if (const ref<socket_entry> ours = look_up<socket_entry>(fd))
            io::status_flags_changed(*ours, changed, flags);
    });
}

/// Some requests of ioctl return a new descriptor, which is never a socket, and others a plain number.
void follow_possible_descriptor(int number) {
    int type = 0;
    if (io::is_ours(number) && sys::get_option(number, SOL_SOCKET, SO_TYPE, type) == -ENOTSOCK)
        issued(number);
}

/// The third argument of fcntl and ioctl, if there is one, is a word.
void* next_word(va_list arguments) noexcept {
    return va_arg(arguments, void*);
}

}  // namespace

USERSMC_EXPORT int close(int fd) {
    return close_descriptor(fd, [&] { return real::close(fd); });
}
USERSMC_ALIAS(__close, close);

USERSMC_EXPORT int close_range(unsigned first, unsigned last, int flags) noexcept {
    if (!called_by_program() || first > last || (flags & ~CLOSE_RANGE_UNSHARE) != 0)
        return real::close_range(first, last, flags);
    if (flags != 0 && unshare(CLONE_FILES) < 0) return -1;
    return to_libc_int(inside([&] {
        return close_around_ours(
            first, last, [](unsigned from, unsigned to) { return sys::call(SYS_close_range, from, to, 0); });
    }));
}

USERSMC_EXPORT void closefrom(int first) noexcept {
    if (!called_by_program()) return real::closefrom(first);
    inside([&] {
        close_around_ours(static_cast<unsigned>(std::max(first, 0)), UINT_MAX,
                          [](unsigned from, unsigned to) {
                              if (to == UINT_MAX) {
                                  real::closefrom(static_cast<int>(from));
                              } else if (sys::call(SYS_close_range, from, to, 0) < 0) {
                                  for (unsigned fd = from; fd <= to; ++fd) sys::close(static_cast<int>(fd));
                              }
                              return 0L;
                          });
    });
}

USERSMC_EXPORT int dup(int fd) noexcept {
    if (!called_by_program()) return real::dup(fd);
    if (hidden_fd::is_hidden(fd)) return to_libc_int(-EBADF);
    return duplicate(fd, [&] { return real::dup(fd); });
}

USERSMC_EXPORT int dup2(int fd, int target) noexcept {
    return duplicate_onto(fd, target, [&] { return real::dup2(fd, target); });
}
USERSMC_ALIAS(__dup2, dup2);

USERSMC_EXPORT int dup3(int fd, int target, int flags) noexcept {
    if ((flags & ~O_CLOEXEC) != 0) return real::dup3(fd, target, flags);
    return duplicate_onto(fd, target, [&] { return real::dup3(fd, target, flags); });
}

USERSMC_EXPORT int fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    void* const word = next_word(arguments);
    va_end(arguments);
    if (is_ours_to_hide(fd)) return to_libc_int(-EBADF);
    const auto kernel = [&] { return real::fcntl(fd, command, word); };
    if ((command == F_DUPFD || command == F_DUPFD_CLOEXEC) && called_by_program())
        return duplicate(fd, kernel);
    const int result = kernel();
    if (command == F_SETFL && result == 0) follow_status_flags(fd, ~0, static_cast<int>(sys::word(word)));
    return result;
}
USERSMC_ALIAS(fcntl64, fcntl);
USERSMC_ALIAS(__fcntl, fcntl);

USERSMC_EXPORT int ioctl(int fd, unsigned long request, ...) noexcept {
    va_list arguments;
    va_start(arguments, request);
    void* const word = next_word(arguments);
    va_end(arguments);
    if (is_ours_to_hide(fd)) return to_libc_int(-EBADF);
    const auto number = static_cast<unsigned>(request);
    if (number == FIONREAD && io::is_ours(fd)) {
        return to_libc_int(inside([&] {
            const ref<socket_entry> ours = look_up<socket_entry>(fd);
            return ours ? io::count_unread(*ours, fd, static_cast<int*>(word)) : -EBADF;
        }));
    }
    if ((number == SIOCOUTQ || number == SIOCOUTQNSD) && io::is_ours(fd)) {
        return to_libc_int(inside([&] {
            const ref<socket_entry> ours = look_up<socket_entry>(fd);
            return ours ? io::count_unsent(*ours, fd, number, static_cast<int*>(word)) : -EBADF;
        }));
    }
    if (const auto at_mark =
            number == SIOCATMARK && word != nullptr ? io::at_urgent_mark(fd) : std::nullopt) {
        *static_cast<int*>(word) = static_cast<int>(*at_mark);
        return 0;
    }
    const int result = real::ioctl(fd, request, word);
    if (number == FIONREAD) kernel_pace::stir();
    if (result > 0) follow_possible_descriptor(result);
    if (result == 0 && (number == FIONBIO || number == FIOASYNC)) {
        follow_status_flags(fd, number == FIOASYNC ? O_ASYNC : O_NONBLOCK,
                            *static_cast<int*>(word) != 0 ? ~0 : 0);
    }
    return result;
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
    before_issuing();
    return issued(make_for_library([&] { return real::eventfd(count, flags); }));
}

USERSMC_EXPORT int timerfd_create(clockid_t clock, int flags) noexcept {
    before_issuing();
    return issued(make_for_library([&] { return real::timerfd_create(clock, flags); }));
}
