#include "core/engine/process/lifetime.hpp"

#include "core/diag/log.hpp"
#include "core/diag/process.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/table/used_sockets.hpp"
#include "core/engine/vfork.hpp"
#include "core/engine/wait/settling.hpp"
#include "core/negotiate/control_socket.hpp"
#include "core/transport/af_smc/af_smc_stream.hpp"

namespace usersmc::lifetime {
namespace {

void tell_holders(void (holders::*news)() const noexcept) noexcept {
    for (int fd = table.next(0); fd >= 0; fd = table.next(fd + 1)) {
        // A reference would cost a child the page.
        const socket_entry* seen = glimpse<socket_entry>(fd);
        if (seen != nullptr && seen->gate.is_untouched()) {
            (seen->sharers.*news)();
        } else if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
            (ours->sharers.*news)();
        } else if (const ref<epoll_set> set = look_up<epoll_set>(fd)) {
            (set->sharers().*news)();
        }
    }
}

using socket_guard = std::unique_lock<socket_entry>;

/// A kernel peer loses what it has not read when our end of the link group goes.
void wait_for_kernel_peers() noexcept {
    if (af_smc_stream::wait_for_readers()) return;
    diag::log(diag::level::error, "reset", 0,
              "a kernel peer has read nothing for 10 s, and loses the rest of its bytes");
}

/// The kernel resets a socket that it closes with unread bytes, but does not know of those in a ring.
void arrange_reset_at_exec(socket_entry& ours) noexcept {
    const bool is_ours_alone = ours.pinned_for == diag::reason::none && !ours.sharers.is_shared();
    if (!is_ours_alone || ours.current_stream().hints == nullptr || ours.socket.hides_linger()) return;
    ours.resets_at_exec = ours.lanes()->status(false).receiving.available > 0;
    if (ours.resets_at_exec) ours.socket.reset_on_death(true);
}

}  // namespace

void before_exec(const hand_over::heir& next) noexcept {
    hand_over::bequeath(next, [](int fd) { return hand_over::is_inheritable(fd); });
    if (vfork_child::is_running()) return;
    for_each_used_socket([](socket_guard& guard) {
        socket_entry& ours = *guard.mutex();
        if (ours.as<af_smc_stream>() != nullptr)
            ours.lanes()->close(diag::take_back_cause::exec, !ours.sharers.is_shared());
    });
    wait_for_kernel_peers();
    if (control_thread::is_running()) control_thread::pause{}.tear_down();
    for_each_used_socket([](socket_guard& guard) {
        arrange_reset_at_exec(*guard.mutex());
        guard.mutex()->suspend_report();
    });
    hand_over::leave_to_heir();
    tell_holders(&holders::begin_exec);
}

void exec_failed() noexcept {
    if (vfork_child::is_running()) return;
    hand_over::exec_failed();
    tell_holders(&holders::exec_failed);
    for_each_used_socket([](socket_guard& guard) {
        socket_entry& ours = *guard.mutex();
        if (std::exchange(ours.resets_at_exec, false)) ours.socket.reset_on_death(false);
    });
}

void before_exit() noexcept {
    if (vfork_child::is_running()) return;
    const instant began = clock_now();
    // They share the time, so each must have told its peer before any waits.
    for_each_used_socket([&](socket_guard& guard) {
        if (guard.mutex()->current_stream().needs_polling())
            guard.mutex()->lanes()->settle(stream::purpose::close, began);
    });
    for_each_used_socket([&](socket_guard& guard) { settle(guard, stream::purpose::close, began); });
    for_each_used_socket(
        [](socket_guard& guard) { descriptors::finish(*guard.mutex(), diag::take_back_cause::exit); });
    tell_holders(&holders::leave);
    wait_for_kernel_peers();
    if (escape::ban() != diag::reason::seccomp) control_socket::remove_own();
    diag::at_exit();
}

void before_seccomp() noexcept {
    if (vfork_child::is_running() || escape::ban() == diag::reason::seccomp) return;
    escape::everything(diag::reason::seccomp, "the program installed a seccomp filter");
    for_each_descriptor<socket_entry>([](int fd, socket_entry& ours) {
        const std::lock_guard guard{ours};
        ours.suspend_report();
        // The entry's reference is never released, since freeing it could unmap memory.
        table.take(fd);
    });
    for_each_descriptor<epoll_set>([](int fd, epoll_set& /*ours*/) { table.take(fd); });
    diag::enter_sandbox();
}

}  // namespace usersmc::lifetime
