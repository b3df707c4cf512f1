// syscall(): the numbers that concern us take the same paths as libc's wrappers, and the rest pass untouched.
#include <linux/seccomp.h>

#include <array>
#include <bit>

#include "preload/entry/closing.hpp"
#include "preload/entry/making.hpp"
#include "preload/entry/messages.hpp"
#include "preload/io/splice.hpp"
#include "preload/process/cloning.hpp"
#include "preload/process/confinement.hpp"
#include "preload/process/fork.hpp"
#include "preload/process/lifetime.hpp"
#include "preload/routes/async_io.hpp"
#include "preload/runtime/real.hpp"

using namespace usersmc;

// Null unless the program has libuv, which goes back to plain calls when io_uring is missing.
extern "C" [[gnu::weak, gnu::visibility("default")]] unsigned uv_version();

namespace {

/// A register's value, as whatever type the callee takes.
struct word {
    long value;

    template <class T>
    operator T() const noexcept {  // NOLINT(google-explicit-constructor)
        if constexpr (std::is_pointer_v<T>) {
            return std::bit_cast<T>(value);
        } else {
            return static_cast<T>(value);
        }
    }
};

struct raw_call {
    long number;
    word a, b, c, d, e, f;

    long operator()() const {
        return real::syscall(number, a.value, b.value, c.value, d.value, e.value, f.value);
    }
};

std::optional<long> move_bytes(const raw_call& call) {
    const auto& [number, a, b, c, d, e, f] = call;
    const iovec part{b, c};
    switch (number) {
        case SYS_read:
            return io::read(a, &part, 1, 0, call);
        case SYS_readv:
            return io::read(a, b, c, 0, call);
        case SYS_recvfrom:
            return io::receive_from(a, b, c, d, e, f, call);
        case SYS_recvmsg:
            return io::receive_message(a, b, c, call);
        case SYS_write:
            return io::send(a, &part, 1, 0, call);
        case SYS_writev:
            return io::send(a, b, c, 0, call);
        case SYS_sendto:
            return io::send(a, &part, 1, d, call);
        case SYS_sendmsg:
            return io::send_message(a, b, c, call);
        case SYS_sendfile:
            return io::send_file(a, b, c, d, call);
        case SYS_splice:
            return io::splice(a, b, c, d, e, f, call);
        case SYS_close:
            return close_descriptor(a, call);
        default:
            return std::nullopt;
    }
}

/// Calls on one descriptor, which matter only if it is one that we follow or hide.
std::optional<long> use_descriptor(const raw_call& call) {
    const auto& [number, a, b, c, d, e, f] = call;
    if (table.find(a) == nullptr && !hidden_fd::is_hidden(a)) return std::nullopt;
    switch (number) {
        case SYS_recvmmsg:
            return recvmmsg(a, b, c, d, e);
        case SYS_preadv2:
            return preadv2(a, b, c, d, f);
        case SYS_pwritev2:
            return pwritev2(a, b, c, d, f);
        case SYS_connect:
            return connect(a, b, c);
        case SYS_shutdown:
            return shutdown(a, b);
        case SYS_getpeername:
            return getpeername(a, b, c);
        case SYS_getsockopt:
            return getsockopt(a, b, c, d, e);
        case SYS_setsockopt:
            return setsockopt(a, b, c, d, e);
        case SYS_fcntl:
            return fcntl(a, b, c.value);
        case SYS_ioctl:
            return ioctl(a, b, c.value);
        case SYS_epoll_pwait:
            return epoll_pwait(a, b, c, d, e);
        case SYS_epoll_pwait2:
            return epoll_pwait2(a, b, c, d, e);
#ifdef SYS_epoll_wait
        case SYS_epoll_wait:
            return epoll_wait(a, b, c, d);
#endif
        default:
            return std::nullopt;
    }
}

/// The raw forms of ppoll and pselect write back the time that is left.
template <class Wait>
long with_time_left(timespec* timeout, Wait wait) {
    if (timeout == nullptr || !is_valid_timeout(*timeout)) return wait();
    const instant deadline = deadline_after(*timeout);
    const long result = wait();
    *timeout = to_timespec(deadline - clock_now());
    return result;
}

std::optional<long> change_descriptors(const raw_call& call) {
    const auto& [number, a, b, c, d, e, f] = call;
    if (escape::ban() == diag::reason::seccomp) return std::nullopt;
    switch (number) {
        case SYS_socket:
            return socket(a, b, c);
        case SYS_listen:
            return listen(a, b);
        case SYS_accept:
            return accept(a, b, c);
        case SYS_accept4:
            return accept4(a, b, c, d);
        case SYS_sendmmsg:
            return sendmmsg(a, b, c, d);
        case SYS_dup3:
            return dup3(a, b, c);
        case SYS_close_range:
            return close_range(a, b, c);
        case SYS_epoll_create1:
            return epoll_create1(a);
        case SYS_epoll_ctl:
            return epoll_ctl(a, b, c, d);
#ifdef SYS_poll
        case SYS_dup2:
            return dup2(a, b);
        case SYS_epoll_create:
            return epoll_create(a);
        case SYS_poll:
            return poll(a, b, c);
        case SYS_select:
            return select(a, b, c, d, e);
#endif
        case SYS_ppoll:
            return with_time_left(c, [&] { return ppoll(call.a, call.b, call.c, call.d); });
        case SYS_pselect6: {
            const sigset_t* const* mask = f;
            return with_time_left(e, [&] {
                return pselect(call.a, call.b, call.c, call.d, call.e, mask == nullptr ? nullptr : *mask);
            });
        }
        default:
            return std::nullopt;
    }
}

long copy_from_process(const raw_call& call) {
    const long copy = issued(static_cast<int>(call()));
    // Another process's descriptor is beyond us; our own is recognised by its cookie.
    std::array<std::uint64_t, 2> cookies{0, 1};
    if (copy < 0 || table.find(call.b) == nullptr) return copy;
    sys::get_option(static_cast<int>(copy), SOL_SOCKET, SO_COOKIE, cookies[0]);
    sys::get_option(call.b, SOL_SOCKET, SO_COOKIE, cookies[1]);
    if (cookies[0] == cookies[1]) inside([&] { descriptors::duplicated(call.b, static_cast<int>(copy)); });
    return copy;
}

long set_up_async_io(const raw_call& call, std::string_view what) {
    const long result = call();
    if (result > 0) issued(static_cast<int>(result));
    if (result >= 0) async_io::found(what);
    return result;
}

std::optional<long> issue_descriptors(const raw_call& call) {
    const auto pair_at = [&](const int* pair) {
        const long result = call();
        if (result == 0) std::for_each_n(pair, 2, [](int fd) { issued(fd); });
        return result;
    };
    switch (call.number) {
#ifdef SYS_open
        case SYS_pipe:
#endif
        case SYS_pipe2:
            return pair_at(call.a);
        case SYS_socketpair:
            return pair_at(call.d);
#ifdef SYS_open
        case SYS_open:
        case SYS_creat:
        case SYS_eventfd:
        case SYS_signalfd:
        case SYS_inotify_init:
#endif
        case SYS_openat:
        case SYS_openat2:
        case SYS_open_by_handle_at:
        case SYS_memfd_create:
        case SYS_memfd_secret:
        case SYS_mq_open:
        case SYS_eventfd2:
        case SYS_signalfd4:
        case SYS_timerfd_create:
        case SYS_inotify_init1:
        case SYS_fanotify_init:
        case SYS_userfaultfd:
        case SYS_perf_event_open:
        case SYS_pidfd_open:
        case SYS_fsopen:
        case SYS_fsmount:
        case SYS_fspick:
        case SYS_open_tree:
            return issued(static_cast<int>(call()));
        case SYS_dup:
            return dup(call.a);
        case SYS_fcntl:
            if (call.b.value != F_DUPFD && call.b.value != F_DUPFD_CLOEXEC) return std::nullopt;
            return fcntl(call.a, call.b, call.c.value);
        default:
            return std::nullopt;
    }
}

std::optional<long> change_process(const raw_call& call) {
    const auto& [number, a, b, c, d, e, f] = call;
    switch (number) {
#ifdef SYS_fork
        case SYS_fork:
            return forking::bracket(call);
#endif
        case SYS_clone:
            return forking::expect_clone(a) ? forking::bracket(call) : call();
        case SYS_clone3: {
            const std::uint64_t* flags = a;
            return flags != nullptr && b.value >= 8 && forking::expect_clone(*flags) ? forking::bracket(call)
                                                                                     : call();
        }
        case SYS_execve:
        case SYS_execveat:
            return lifetime::around_exec([&] { return static_cast<int>(call()); });
        case SYS_exit_group:
            inside(lifetime::before_exit);
            return call();
        case SYS_pidfd_getfd:
            return copy_from_process(call);
        case SYS_io_uring_setup:
            if (&uv_version != nullptr) return to_libc(-ENOSYS);
            return set_up_async_io(call, async_io::has_ring);
        case SYS_io_setup:
            return set_up_async_io(call, async_io::has_context);
        case SYS_io_uring_enter:
        case SYS_io_uring_register:
            // A ring that was inherited or passed. Libraries probe for the calls with no descriptor.
            if (static_cast<int>(a) > STDERR_FILENO) async_io::found(async_io::has_ring);
            return call();
        case SYS_seccomp:
            // Libraries probe for it with no filter, or with flags that strict mode refuses.
            if (a.value == SECCOMP_SET_MODE_STRICT ? b.value == 0
                                                   : a.value == SECCOMP_SET_MODE_FILTER && c.value != 0) {
                inside(lifetime::before_seccomp);
            }
            return call();
        case SYS_prctl:
            return confinement::before_prctl(a, b, c) ? confinement::without_control_thread(call) : call();
        case SYS_setrlimit:
            return setrlimit(a, b);
        case SYS_prlimit64:
            return prlimit(a, b, c, d);
        case SYS_setuid:
        case SYS_setreuid:
        case SYS_setresuid:
        case SYS_setgid:
        case SYS_setregid:
        case SYS_setresgid:
        case SYS_setgroups:
        case SYS_capset:
        case SYS_chroot:
        case SYS_pivot_root:
        case SYS_unshare:
        case SYS_setns:
            return confinement::without_control_thread(call);
        default:
            return std::nullopt;
    }
}

long take_route(const raw_call& call) {
    for (const auto route :
         {move_bytes, use_descriptor, change_descriptors, issue_descriptors, change_process}) {
        if (const std::optional<long> result = route(call)) return *result;
    }
    return call();
}

/// Whether its route may lead through a cancellation point, ours or libc's.
bool may_meet_cancellation(const raw_call& call) noexcept {
    switch (call.number) {
#ifdef SYS_poll
        case SYS_poll:
        case SYS_select:
#endif
        case SYS_ppoll:
        case SYS_pselect6:
        case SYS_accept:
        case SYS_accept4:
        case SYS_sendmmsg:
        case SYS_sendfile:
        case SYS_splice:
            return true;
        default:
            return table.find(call.a) != nullptr;
    }
}

}  // namespace

// Under another name, since libc declares it noexcept and an asynchronous cancellation unwinds through it.
USERSMC_EXPORT long usersmc_syscall(long number, ...) {
    va_list arguments;
    va_start(arguments, number);
    raw_call call{number};
    for (word* each : {&call.a, &call.b, &call.c, &call.d, &call.e, &call.f})
        each->value = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_futex || !called_by_program()) return call();
    if (!may_meet_cancellation(call)) return take_route(call);
    // libc's syscall is no cancellation point.
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const long result = take_route(call);
    pthread_setcancelstate(cancellation, nullptr);
    return result;
}
USERSMC_ALIAS(syscall, usersmc_syscall);
