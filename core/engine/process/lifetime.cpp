#include "core/engine/process/lifetime.hpp"

#include "core/diag/log.hpp"
#include "core/diag/process.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"
#include "core/negotiate/control_socket.hpp"
#include "core/socket/af_smc_stream.hpp"

namespace usersmc::lifetime {
namespace {

/// Once for each socket and epoll set, locked.
template <class Visit>
void for_each_object(Visit visit) noexcept {
    for_each_descriptor<socket_entry>([&](int fd, socket_entry& ours) {
        const std::lock_guard guard{ours};
        if (ours.socket().fd() == fd) visit(ours);
    });
    for_each_descriptor<epoll_set>([&](int fd, epoll_set& ours) {
        const std::lock_guard guard{ours};
        if (ours.fd() == fd) visit(ours);
    });
}

/// A kernel peer loses what it has not read when our end of the link group goes.
void wait_for_kernel_peers() noexcept {
    if (af_smc_stream::wait_for_readers()) return;
    diag::log(diag::level::error, "reset", 0,
              "a kernel peer has read nothing for 10 s, and loses the rest of its bytes");
}

}  // namespace

void before_exec() noexcept {
    escape::inheritable();
    if (vfork_child::is_running()) return;
    for_each_descriptor<socket_entry>([](int /*fd*/, socket_entry& ours) {
        const std::lock_guard guard{ours};
        if (ours.inband().lane() != nullptr) ours.inband().close(!ours.sharers().is_shared());
    });
    wait_for_kernel_peers();
    if (control_thread::is_running()) control_thread::pause{}.tear_down();
    for_each_object([](auto& ours) { ours.sharers().begin_exec(); });
    for_each_descriptor<socket_entry>([](int /*fd*/, socket_entry& ours) {
        const std::lock_guard guard{ours};
        ours.suspend_report();
    });
}

void exec_failed() noexcept {
    if (!vfork_child::is_running()) for_each_object([](auto& ours) { ours.sharers().exec_failed(); });
}

void before_exit() noexcept {
    if (vfork_child::is_running()) return;
    const auto wait = escape::start_settling();
    for_each_descriptor<socket_entry>([&](int /*fd*/, socket_entry& ours) {
        if (ours.is_involved()) wait.before_close(ours, diag::take_back_cause::exit);
    });
    for_each_object([]<class T>(T& ours) {
        if constexpr (std::is_same_v<T, socket_entry>) {
            descriptors::finish(ours, diag::take_back_cause::exit);
        } else {
            ours.sharers().leave();
        }
    });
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
