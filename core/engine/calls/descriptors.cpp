#include "core/engine/calls/descriptors.hpp"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <climits>
#include <cstring>
#include <forward_list>

#include "core/engine/io/options.hpp"
#include "core/engine/io/pass_through.hpp"
#include "core/engine/io/sending_on_tcp.hpp"
#include "core/engine/process/confinement.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/loans.hpp"
#include "core/engine/process/rights.hpp"

namespace usersmc::calls {
namespace {

long follow_copy(int fd, long result) {
    const auto copy = static_cast<int>(result);
    if (copy >= 0 && (table.find(fd) != nullptr || table.find(copy) != nullptr))
        inside([&] { descriptors::duplicated(fd, copy); });
    return result;
}

/// The guard keeps our own passing descriptors off the lowest free number.
long make_lowest_copy(kernel_call kernel) {
    return make_descriptor([&] {
        const entry stay;
        const descriptor_guard guard;
        return kernel();
    });
}

bool is_within_limit(int fd) noexcept {
    rlimit limit{};
    return sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit) < 0 ||
           static_cast<rlim_t>(fd) < limit.rlim_cur;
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

}  // namespace

void issued(msghdr& received) {
    constexpr int senders_pidfd = 4;  // SCM_PIDFD
    for (const int type : {int{SCM_RIGHTS}, senders_pidfd})
        for_each_passed(received, type, [](int fd) { issued(fd); });
}

long make_descriptor(kernel_call kernel) {
    constexpr int most_attempts = 8;
    for (int attempt = 1;; ++attempt) {
        const unsigned epoch = descriptor_guard::epoch();
        const long made = kernel();
        if (made != -EMFILE || attempt == most_attempts) return made;
        // One of ours may have held the last number for a moment.
        const bool was_crowded = epoch % 2 != 0 || epoch != descriptor_guard::epoch();
        if (!inside(descriptors::make_room) && !was_crowded) return made;
        before_issuing();
    }
}

long make_lowest_descriptor(kernel_call kernel, function_ref<void(int)> follow) {
    const unsigned epoch = descriptor_guard::epoch();
    const long made = make_descriptor(kernel);
    if (made < 0) return made;
    const entry stay;
    const int fd = descriptors::lowest_free(static_cast<int>(made), epoch);
    follow(fd);
    return fd;
}

long make_for_library(kernel_call kernel) {
    if (this_thread_role != thread_role::control) return kernel();
    const descriptor_guard guard;
    const long fd = kernel();
    if (fd < 0) return fd;
    const int high = hidden_fd::lift(static_cast<int>(fd));
    return high < 0 ? -EMFILE : high;
}

void before_closing(int fd) {
    if (table.find(fd) == nullptr || !called_by_program()) return;
    inside([&] { descriptors::closing(fd); });
    own_thread.sends.used_kernel(fd);
}

long close(int fd, kernel_call kernel) {
    if (hidden_fd::is_hidden(fd)) {
        if (called_by_program()) return -EBADF;
        const descriptor_guard guard;
        hidden_fd::forget(fd);
        return kernel();
    }
    const io::sending_on_tcp in_order{called_by_program() ? fd : -1};
    before_closing(fd);
    const long result = kernel();
    kernel_pace::stir();
    return result;
}

long close_range(unsigned first, unsigned last, function_ref<long(unsigned, unsigned)> close_stretch) {
    const entry stay;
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

long close_range(unsigned first, unsigned last, unsigned flags, kernel_call kernel) {
    if (!called_by_program() || first > last || (flags & ~CLOSE_RANGE_UNSHARE) != 0) return kernel();
    const auto unshare = [] { return sys::call(SYS_unshare, CLONE_FILES); };
    if (const long result = flags == 0 ? 0 : confinement::without_control_thread(unshare); result < 0)
        return result;
    return close_range(first, last,
                       [](unsigned from, unsigned to) { return sys::call(SYS_close_range, from, to, 0); });
}

long duplicate(int fd, kernel_call kernel) {
    if (!called_by_program()) return kernel();
    if (hidden_fd::is_hidden(fd)) return -EBADF;
    return follow_copy(fd, make_lowest_copy(kernel));
}

long duplicate_onto(int fd, int target, int flags, kernel_call kernel) {
    if (!called_by_program() || (flags & ~O_CLOEXEC) != 0) return kernel();
    if (hidden_fd::is_hidden(fd)) return -EBADF;
    if (fd == target) return kernel();
    const auto would_fail = [&] { return sys::call(SYS_fcntl, fd, F_GETFD) < 0 || !is_within_limit(target); };
    // Before anything is done to the target, which a call that fails must leave as it was.
    if (table.find(target) != nullptr && would_fail()) return -EBADF;
    const loans::stdio_passage becoming_standard{target <= STDERR_FILENO && table.find(fd) != nullptr};
    const io::sending_on_tcp replaced{target};
    const io::sending_on_tcp copied{table.find(target) != nullptr ? fd : -1, false};
    const long result = inside([&]() -> long {
        const bool is_taken = table.find(target) != nullptr || hidden_fd::is_hidden(target);
        if (hidden_fd::is_hidden(target) && would_fail()) return -EBADF;
        descriptors::closing(target);
        descriptors::vacate(target);
        if (!is_taken && table.find(fd) != nullptr && !vfork_child::is_running() &&
            sys::call(SYS_fcntl, target, F_GETFD) >= 0)
            escape::to_stdio(fd, "it replaced a file that stdio may have open", target <= STDERR_FILENO);
        const descriptor_guard guard;
        if (hidden_fd::is_hidden(target) && !vfork_child::is_running()) return -EBUSY;
        return kernel();
    });
    kernel_pace::stir();
    return follow_copy(fd, result);
}

long copy_from_process(int fd, kernel_call kernel) {
    const int copy = issued(static_cast<int>(called_by_program() ? make_lowest_copy(kernel) : kernel()));
    if (copy < 0 || table.find(fd) == nullptr) return copy;
    // Another process's descriptor is beyond us; our own is recognised by its cookie.
    std::array<std::uint64_t, 2> cookies{0, 1};
    sys::get_option(copy, SOL_SOCKET, SO_COOKIE, cookies[0]);
    sys::get_option(fd, SOL_SOCKET, SO_COOKIE, cookies[1]);
    return cookies[0] == cookies[1] ? follow_copy(fd, copy) : copy;
}

long control_file(int fd, int command, long argument, kernel_call kernel) {
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return duplicate(fd, kernel);
    if (io::looks_closed(fd)) return -EBADF;
    const long result = kernel();
    if (command == F_SETFL && result == 0) follow_status_flags(fd, ~0, static_cast<int>(argument));
    return result;
}

long control_device(int fd, unsigned request, void* argument, kernel_call kernel) {
    if (io::looks_closed(fd)) return -EBADF;
    int* const number = static_cast<int*>(argument);
    if ((request == FIONREAD || request == SIOCOUTQ || request == SIOCOUTQNSD || request == SIOCATMARK) &&
        io::is_ours(fd)) {
        const entry stay;
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (!ours) return -EBADF;
        if (request == SIOCATMARK) return io::at_urgent_mark(*ours, number, kernel);
        return request == FIONREAD ? io::count_unread(*ours, number, kernel)
                                   : io::count_unsent(*ours, number, kernel);
    }
    const long result = kernel();
    if (request == FIONREAD) kernel_pace::stir();
    if (result > 0) follow_possible_descriptor(static_cast<int>(result));
    if (result == 0 && (request == FIONBIO || request == FIOASYNC))
        follow_status_flags(fd, request == FIOASYNC ? O_ASYNC : O_NONBLOCK, *number != 0 ? ~0 : 0);
    return result;
}

}  // namespace usersmc::calls
