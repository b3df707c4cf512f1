#include "core/engine/process/fork.hpp"

#include "core/diag/process.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"
#include "core/socket/af_smc_stream.hpp"
#include "core/socket/staging_pipe.hpp"

namespace usersmc::forking {
namespace {

/// The objects of one fork, each with a reference.
template <class T>
class chain {
public:
    /// Returns how many there are. Only the forking thread uses `in_fork`.
    std::size_t gather() noexcept {
        std::size_t count = 0;
        for_each_descriptor<T>([&](int /*fd*/, T& object) {
            if (std::exchange(object.in_fork, true)) return;
            object.acquire();
            object.next_in_fork = std::exchange(first_, &object);
            ++count;
        });
        return count;
    }
    template <class Visit>
    void each(Visit visit) noexcept {
        for (T* at = first_; at != nullptr; at = at->next_in_fork) visit(*at);
    }
    void unlock_and_release() noexcept {
        while (first_ != nullptr) {
            const auto object = ref<T>::adopt(std::exchange(first_, first_->next_in_fork));
            object->in_fork = false;
            object->unlock();
        }
    }

private:
    T* first_ = nullptr;
};

/// Guards the chains.
constinit mutex one_at_a_time;
constinit chain<socket_entry> sockets;
constinit chain<epoll_set> sets;
constinit bool has_objects = false;

void share(std::size_t count) noexcept {
    const ref<holders::block> spare = holders::block::create(count);
    sockets.each([&](socket_entry& ours) {
        const std::lock_guard guard{ours};
        ours.share_with_child(spare.get());
    });
    auto wait = escape::start_settling();
    sockets.each([&](socket_entry& ours) { wait.before_fork(ours); });
    sets.each([&](epoll_set& ours) {
        ours.lock();
        ours.sharers().expect_child(spare.get());
        ours.go_raw(diag::reason::none);
    });
    sockets.each([](socket_entry& ours) {
        ours.lock();
        ours.before_fork();
    });
}

/// Another thread made these after `prepare` had looked, so nobody counts this process as their holder.
void drop_latecomers() noexcept {
    for (int fd = table.next(0); fd >= 0; fd = table.next(fd + 1)) {
        const socket_entry* socket = glimpse<socket_entry>(fd);
        const epoll_set* set = glimpse<epoll_set>(fd);
        if ((socket != nullptr && !socket->in_fork) || (set != nullptr && !set->in_fork)) table.take(fd);
    }
}

bool was_ignored() noexcept {
    return std::exchange(own_thread.ignored_forks, std::max(own_thread.ignored_forks - 1, 0)) > 0;
}

void finish() noexcept {
    sockets.unlock_and_release();
    sets.unlock_and_release();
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
    const std::size_t count = sockets.gather() + sets.gather();
    has_objects = count > 0;
    if (has_objects) share(count);
    diag::before_fork();
}

void in_parent(bool failed) noexcept {
    if (was_ignored()) return;
    diag::after_fork_in_parent();
    sockets.each([](socket_entry& ours) { ours.after_fork_in_parent(); });
    if (failed) {
        sockets.each([](socket_entry& ours) { ours.sharers().fork_failed(); });
        sets.each([](epoll_set& ours) { ours.sharers().fork_failed(); });
    }
    finish();
}

void in_child() noexcept {
    if (was_ignored()) return;
    own_thread.vfork_parent = 0;
    diag::after_fork_in_child();
    control_thread::forget_in_child();
    af_smc_stream::forget_in_child();
    bells::close_all_in_child();
    staging_pipe::close_in_child();
    kernel_pollers::forget_in_child();
    drop_latecomers();
    if (has_objects) {
        const int pid = sys::getpid();
        const bool same_pid_namespace = sys::call(SYS_getppid) != 0;
        sockets.each([&](socket_entry& ours) {
            ours.forget_parent();
            ours.sleepers = 0;
            ours.mid_message = false;
            ours.sharers().become_child(pid, same_pid_namespace);
        });
        sets.each([&](epoll_set& ours) {
            ours.forget_parent();
            ours.sharers().become_child(pid, same_pid_namespace);
        });
    }
    finish();
}

}  // namespace usersmc::forking
