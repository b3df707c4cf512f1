#include "core/engine/dispatch.hpp"

#include <fcntl.h>
#include <linux/seccomp.h>

#include "core/engine/calls/descriptors.hpp"
#include "core/engine/calls/sockets.hpp"
#include "core/engine/calls/transfers.hpp"
#include "core/engine/calls/waits.hpp"
#include "core/engine/process/async_io.hpp"
#include "core/engine/process/cloning.hpp"
#include "core/engine/process/confinement.hpp"
#include "core/engine/process/fork.hpp"
#include "core/engine/process/lifetime.hpp"

namespace usersmc::engine {
namespace {

using calls::issued;

struct bound_call {
    const system_call& words;
    function_ref<long(const system_call&)> kernel;

    long operator()() const { return kernel(words); }
};

std::optional<long> move_bytes(const bound_call& call) {
    const auto& [number, a, b, c, d, e, f] = call.words;
    const iovec part{b, c};
    switch (number) {
        case SYS_read:
            return calls::read(a, &part, 1, call);
        case SYS_readv:
            return calls::read(a, b, c, call);
        case SYS_preadv2:
            return calls::read_at(a, b, c, d, f, call);
        case SYS_recvfrom:
            return calls::receive_from(a, b, c, d, e, f, call);
        case SYS_recvmsg:
            return calls::receive_message(a, b, c, call);
        case SYS_recvmmsg:
            return calls::receive_messages(a, b, c, d, e, call);
        case SYS_write:
            return calls::send(a, &part, 1, 0, call);
        case SYS_writev:
            return calls::send(a, b, c, 0, call);
        case SYS_pwritev2:
            return calls::write_at(a, b, c, d, f, call);
        case SYS_sendto:
            return calls::send(a, &part, 1, d, call);
        case SYS_sendmsg:
            return calls::send_message(a, b, c, call);
        case SYS_sendmmsg:
            return calls::send_messages(a, b, c, d, call);
        case SYS_sendfile:
            return calls::send_file(a, b, c, d, call);
        case SYS_splice:
            return calls::splice(a, b, c, d, e, f, call);
        case SYS_close:
            return calls::close(a, call);
        default:
            return std::nullopt;
    }
}

/// Under a seccomp filter nothing is followed, and the next two groups would only make calls of their own.
bool is_sandboxed() noexcept {
    return escape::ban() == diag::reason::seccomp;
}

std::optional<long> use_descriptor(const bound_call& call) {
    const auto& [number, a, b, c, d, e, f] = call.words;
    if (is_sandboxed()) return std::nullopt;
    switch (number) {
        case SYS_socket:
            return calls::socket(a, b, c, call);
        case SYS_listen:
            return calls::listen(a, call);
        case SYS_accept:
            return calls::accept(a, b, c, 0, call);
        case SYS_accept4:
            return calls::accept(a, b, c, d, call);
        case SYS_connect:
            return calls::connect(a, b, c, call);
        case SYS_shutdown:
            return calls::shut_down(a, b, call);
        case SYS_getpeername:
            return calls::get_peer_name(a, b, c, call);
        case SYS_getsockopt:
            return calls::get_option(a, b, c, d, e, call);
        case SYS_setsockopt:
            return calls::set_option(a, b, c, d, e, call);
        case SYS_dup:
            return calls::duplicate(a, call);
#ifdef SYS_dup2
        case SYS_dup2:
            return calls::duplicate_onto(a, b, 0, call);
#endif
        case SYS_dup3:
            return calls::duplicate_onto(a, b, c, call);
        case SYS_pidfd_getfd:
            return calls::copy_from_process(b, call);
        case SYS_close_range:
            return calls::close_range(a, b, c, call);
        case SYS_fcntl:
            return calls::control_file(a, b, c, call);
        case SYS_ioctl:
            return calls::control_device(a, b, c, call);
        default:
            return std::nullopt;
    }
}

/// The raw forms of ppoll and pselect write back the time that is left.
long with_time_left(timespec* timeout, kernel_call wait) {
    if (timeout == nullptr || !is_valid_timeout(*timeout)) return wait();
    const instant deadline = deadline_after(*timeout);
    const long result = wait();
    *timeout = to_timespec(deadline - clock_now());
    return result;
}

std::optional<long> wait_for_events(const bound_call& call) {
    const system_call& words = call.words;
    const auto& [number, a, b, c, d, e, f] = words;
    if (is_sandboxed()) return std::nullopt;
    const auto select = [&](int count) {
        return call.kernel({words.number, {count}, words.b, words.c, words.d, words.e, words.f});
    };
    const auto epoll = [&](epoll_event* events, int room) {
        return call.kernel({words.number, words.a, {sys::word(events)}, {room}, words.d, words.e, words.f});
    };
    switch (number) {
#ifdef SYS_poll
        case SYS_poll:
            return calls::poll(a, static_cast<unsigned>(b), calls::milliseconds{c}.timeout(), nullptr, call);
        case SYS_select:
            return calls::select(a, b, c, d, e, select);
        case SYS_epoll_wait:
            return calls::epoll_wait(a, b, c, calls::milliseconds{d}.timeout(), nullptr, epoll);
        case SYS_epoll_create:
#endif
        case SYS_epoll_create1:
            return calls::epoll_create(call);
        case SYS_epoll_ctl:
            return calls::epoll_control(a, b, c, d, call);
        case SYS_epoll_pwait:
            return calls::epoll_wait(a, b, c, calls::milliseconds{d}.timeout(), e, epoll);
        case SYS_epoll_pwait2:
            return calls::epoll_wait(a, b, c, d, e, epoll);
        case SYS_ppoll:
            return with_time_left(c, [&] {
                return calls::poll(words.a, static_cast<unsigned>(words.b), words.c, words.d, call);
            });
        case SYS_pselect6: {
            const sigset_t* const* mask = f;
            return with_time_left(e, [&] {
                return calls::select(words.a, words.b, words.c, words.d, words.e,
                                     mask == nullptr ? nullptr : *mask, select);
            });
        }
        default:
            return std::nullopt;
    }
}

std::optional<long> issue_descriptors(const bound_call& call) {
    const auto& [number, a, b, c, d, e, f] = call.words;
    const auto pair_at = [&](const int* pair) {
        const long result = call();
        if (result == 0) std::for_each_n(pair, 2, [](int fd) { issued(fd); });
        return result;
    };
    switch (number) {
#ifdef SYS_open
        case SYS_pipe:
#endif
        case SYS_pipe2:
            return pair_at(a);
        case SYS_socketpair:
            return pair_at(d);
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
        default:
            return std::nullopt;
    }
}

long set_up_async_io(const bound_call& call, std::string_view what) {
    const long result = call();
    if (result > 0) issued(static_cast<int>(result));
    if (result >= 0) async_io::found(what);
    return result;
}

std::optional<long> change_process(const bound_call& call) {
    const auto& [number, a, b, c, d, e, f] = call.words;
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
            return lifetime::around_exec({a, c}, call);
        case SYS_execveat:
            return lifetime::around_exec({b, d}, call);
        case SYS_exit_group:
            inside(lifetime::before_exit);
            return call();
        case SYS_io_uring_setup:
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
            return confinement::set_limit(a, b, call);
        case SYS_prlimit64:
            return confinement::set_limit_of(a, b, c, call);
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

}  // namespace

std::optional<long> dispatch(const system_call& call, function_ref<long(const system_call&)> kernel) {
    for (const auto group :
         {move_bytes, use_descriptor, wait_for_events, issue_descriptors, change_process}) {
        if (const std::optional<long> result = group({call, kernel})) return result;
    }
    return std::nullopt;
}

}  // namespace usersmc::engine
