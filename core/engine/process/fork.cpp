#include "core/engine/process/fork.hpp"

#include "base/loader_gate.hpp"
#include "core/control/process_state.hpp"
#include "core/diag/process.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/epoll_set.hpp"
#include "core/engine/wait/settling.hpp"
#include "core/socket/holder_pool.hpp"
#include "core/transport/shm/group_space.hpp"

namespace usersmc::forking {
namespace {

constinit mutex one_at_a_time;

/// Reads each socket's memory, and writes to none but those that `is_wanted`: a write would cost a page fault
/// after the fork.
template <class IsWanted, class Visit>
void for_some_sockets(IsWanted is_wanted, Visit visit) noexcept {
    for (int fd = table.next(0); fd >= 0; fd = table.next(fd + 1)) {
        const socket_entry* seen = glimpse<socket_entry>(fd);
        if (seen == nullptr || !is_wanted(*seen)) continue;
        if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) visit(*ours);
    }
}

/// A device's memory and a CLC exchange cannot pass to a child.
void end_uninheritable_lanes() noexcept {
    const auto is_such = [](const socket_entry& ours) {
        return ours.involved() == connection::involvement::needs_polling;
    };
    this_process->is_about_to_fork.store(this_process->sleepers.is_watched.load());
    if (!connection::has_had_polled_stream.load()) return;
    bool has_any = false;
    for_some_sockets(is_such, [&](socket_entry& ours) {
        const std::lock_guard guard{ours};
        ours.lanes()->leave(diag::take_back_cause::fork, true);
        ours.socket.probe_path(false);
        has_any = true;
    });
    if (!has_any) return;
    const instant began = clock_now();
    for_some_sockets(is_such, [&](socket_entry& ours) { settle(ours, stream::purpose::fork, began); });
}

void inherit(socket_entry& ours, int fd, bool same_pid_namespace) noexcept {
    const int main_fd = ours.socket.fd();
    if (fd != (table.find(main_fd) == &ours ? main_fd : find_alias(ours))) return;
    ours.gate.reset_in_child();
    if (ours.sleepers != 0) ours.sleepers = 0;
    if (ours.mid_message) ours.mid_message = false;
    ours.sharers.enter_child(same_pid_namespace);
    if (ours.current_stream().what == stream::kind::shared_memory)
        ours.current_stream().notify({notice::kind::is_being_inherited});
}

bool was_ignored() noexcept {
    return std::exchange(own_thread.ignored_forks, std::max(own_thread.ignored_forks - 1, 0)) > 0;
}

void finish() noexcept {
    one_at_a_time.unlock();
    entry::leave();
}

}  // namespace

void prepare() noexcept {
    if (!called_by_program()) {
        ++own_thread.ignored_forks;
        return;
    }
    entry::enter();
    one_at_a_time.lock();
    descriptors::note_fork();
    end_uninheritable_lanes();
    epoll_set::lock_all();
    fork_gate::close();
    for_some_sockets([](const socket_entry& ours) { return ours.gate.is_held(); },
                     [](socket_entry& ours) { ours.gate.await_holder(); });
    loader_gate::before_fork();
    holder_pool::before_fork();
    diag::before_fork();
}

void in_parent(bool failed) noexcept {
    if (was_ignored()) return;
    diag::after_fork_in_parent();
    holder_pool::after_fork_in_parent(failed);
    loader_gate::after_fork_in_parent();
    this_process->is_about_to_fork.store(false);
    fork_gate::open_in_parent();
    epoll_set::unlock_all_in_parent();
    finish();
}

void in_child() noexcept {
    if (was_ignored()) return;
    own_thread.vfork_parent = 0;
    fork_gate::open_in_child();
    loader_gate::after_fork_in_child();
    diag::after_fork_in_child();
    process_state::replace();
    const bool same_pid_namespace = sys::call(SYS_getppid) != 0;
    shm::group_space::begin_inheriting();
    for (int fd = table.next(0); fd >= 0; fd = table.next(fd + 1)) {
        if (socket_entry* ours = glimpse<socket_entry>(fd)) inherit(*ours, fd, same_pid_namespace);
    }
    shm::group_space::finish_inheriting();
    epoll_set::unlock_all_in_child(same_pid_namespace);
    holder_pool::after_fork_in_child();
    finish();
}

}  // namespace usersmc::forking
