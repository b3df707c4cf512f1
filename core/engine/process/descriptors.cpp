#include "core/engine/process/descriptors.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/diag/process.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/hand_over.hpp"
#include "core/engine/process/loans.hpp"
#include "core/engine/table/memberships.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"
#include "core/engine/wait/settling.hpp"
#include "core/negotiate/discovery.hpp"
#include "core/negotiate/lookout.hpp"
#include "core/negotiate/peer_registry.hpp"

namespace usersmc::descriptors {
namespace {

using diag::reason;
constinit std::atomic<bool> has_relatives{false};  // Never cleared.

bool follows_new_descriptors() noexcept {
    return escape::ban() != reason::seccomp && !vfork_child::is_running();
}

bool listens_on(std::uint16_t port) noexcept {
    bool found = false;
    for_each_descriptor<socket_entry>([&](int /*fd*/, socket_entry& other) {
        const std::lock_guard guard{other};
        found = found || (other.is<state::listening>() && other.ends.local.port == port);
    });
    return found;
}

void keep_open(socket_entry& ours) noexcept {
    const int fd = ours.socket.fd();
    if (fd >= 0 && !ours.kept_open)
        ours.kept_open = hidden_fd::open([&] { return sys::call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0); });
    if (ours.kept_open) ours.socket.renumber(ours.kept_open.get());
}

/// What the close of one number means for the epoll sets that list it.
class unlisting {
public:
    /// With the socket locked.
    unlisting(socket_entry& ours, int fd, bool is_last, bool is_stale) noexcept
        : ours_{ours},
          fd_{fd},
          is_last_{is_last},
          is_listed_{
              std::ranges::any_of(ours.memberships, [&](const membership& in) { return in.fd == fd; })},
          kept_by_{is_stale ? keeper::nobody : find_keeper(ours, is_last)} {
        // The set goes on watching a socket that was handed on, and would not see the next holder's lanes.
        if (is_listed_ && ours.is_lent()) ours.sharers.mark_escaped(ours.pinned_for);
    }

    /// With nothing locked. The number must still name the socket, or the kernel's entry cannot be put right.
    void carry_out() const noexcept {
        if (!is_listed_) return;
        for_each_set(ours_, [&](epoll_set& set) { set.forget(ours_, fd_, kept_by_); });
        // The kernel goes on reporting the socket under a number that nobody can name any more.
        if (!is_last_)
            escape::socket(ours_, reason::nested_epoll, "a duplicate was closed while in an epoll set");
    }

private:
    using keeper = epoll_set::keeper;

    static keeper find_keeper(socket_entry& ours, bool is_last) noexcept {
        // One that has escaped may come back to this process under another number.
        if (!is_last || ours.sleepers > 0 || ours.pinned_for != reason::none) return keeper::ourselves;
        return ours.sharers.is_shared() ? keeper::others : keeper::nobody;
    }

    socket_entry& ours_;
    int fd_;
    bool is_last_;
    bool is_listed_;
    keeper kept_by_;
};

void close_socket(socket_entry& ours, int fd, bool is_stale) noexcept {
    std::unique_lock guard{ours};
    const bool is_last = --ours.aliases == 0;
    if (ours.socket.fd() == fd && (is_stale || !is_last)) ours.socket.renumber(find_alias(ours));
    if (is_last && ours.sleepers == 0 && !ours.kept_open && !ours.is_plain())
        settle(guard, stream::purpose::close, clock_now());
    const unlisting from_sets{ours, fd, is_last, is_stale};
    const std::uint16_t port = is_last && ours.is<state::listening>() ? ours.ends.local.port : 0;
    if (is_last && ours.sleepers > 0) keep_open(ours);
    if (is_last && !ours.kept_open) {
        finish(ours, diag::take_back_cause::close);
        ours.socket.renumber(-1);
    }
    close_if_abandoned(ours);
    guard.unlock();
    from_sets.carry_out();
    if (port != 0 && !has_relatives.load() && !listens_on(port)) peer_registry::withdraw_listener(port);
}

void close_set(epoll_set& ours, int fd, bool is_stale) noexcept {
    const std::lock_guard guard{ours};
    const bool is_last = --ours.aliases == 0;
    if (ours.fd() == fd && (is_stale || !is_last)) ours.renumber(find_alias(ours));
    if (is_last) ours.close();
}

/// A stale entry is for a descriptor that was closed where we could not see it.
void drop(int fd, bool is_stale) noexcept {
    if (glimpse<epoll_set>(fd) != nullptr) lookout::set_closed_at.store(clock_now());
    tracked* old = table.take(fd);
    if (old == nullptr) return;
    if (old->what == tracked::kind::socket) {
        close_socket(*ref<socket_entry>::adopt(static_cast<socket_entry*>(old)), fd, is_stale);
    } else {
        close_set(*ref<epoll_set>::adopt(static_cast<epoll_set*>(old)), fd, is_stale);
    }
}

template <class T>
bool enter(int fd, T& object) noexcept {
    if (!table.put(fd, &object)) return false;
    object.acquire();
    return true;
}

template <class T>
bool add_alias(int fd, int copy) noexcept {
    const ref<T> ours = look_up<T>(fd);
    if (!ours) return true;
    const std::lock_guard guard{*ours};
    if (!enter(copy, *ours)) return false;
    ++ours->aliases;
    return true;
}

}  // namespace

ref<socket_entry> add_socket(int fd) noexcept {
    if (!follows_new_descriptors()) return {};
    drop(fd, true);
    diag::prepare();
    ref<socket_entry> ours = socket_entry::create(fd);
    if (!ours || !enter(fd, *ours)) return {};
    const reason why = fd <= STDERR_FILENO ? reason::escaped_stdio : escape::ban();
    if (why != reason::none) {
        const std::lock_guard guard{*ours};
        ours->on(event::pinned{why, {}, escape::ban() == reason::none});
    }
    return ours;
}

void add_epoll_set(int fd) noexcept {
    // ThreadSanitizer learns from epoll_ctl how threads are ordered, so every such call must get through to
    // it.
    if (!follows_new_descriptors() || escape::ban() == reason::sanitizer) return;
    drop(fd, true);
    if (const ref<epoll_set> ours = epoll_set::create(fd)) enter(fd, *ours);
}

void start_listening(socket_entry& ours) noexcept {
    const std::lock_guard guard{ours};
    const std::optional<endpoint> local = endpoint::local_of(ours.socket.fd());
    if (!local || !ours.is<state::unconnected>()) return;
    ours.on(event::listened{{net_cookie_of(ours.socket.fd()), *local, {}}});
    discovery::announce_listener(ours.socket.fd());
}

void duplicated(int fd, int copy) noexcept {
    if (vfork_child::is_running()) return hand_over::copied_by_vfork_child(fd, copy);
    drop(copy, true);
    if (!add_alias<socket_entry>(fd, copy) || !add_alias<epoll_set>(fd, copy)) {
        escape::descriptor(fd, reason::memory, "none to follow a duplicate");
    }
    if (copy <= STDERR_FILENO) escape::to_stdio(fd, "it became a standard stream", true);
}

void reissued(int fd) noexcept {
    if (table.find(fd) != nullptr && !vfork_child::is_running()) drop(fd, true);
}

void closing(int fd) noexcept {
    if (table.find(fd) != nullptr && !vfork_child::is_running()) drop(fd, false);
}

void finish(socket_entry& ours, diag::take_back_cause cause) noexcept {
    // Another thread's exec may yet fail, and this close is not the one that it has arranged for.
    if (std::exchange(ours.resets_at_exec, false)) ours.socket.reset_on_death(false);
    discovery::explain_before_close(ours);
    // Streams are flushed after this.
    if (ours.is_lent() && loans::is_out_of_sight(ours)) ours.sharers.mark_escaped(ours.pinned_for);
    ours.on(event::closed{cause});
}

void close_if_abandoned(socket_entry& ours) noexcept {
    if (!ours.kept_open || ours.sleepers > 0 || ours.aliases > 0) return;
    std::unique_lock guard{ours, std::adopt_lock};
    settle(guard, stream::purpose::close, clock_now());
    guard.release();
    if (!ours.kept_open || ours.sleepers > 0) return;
    finish(ours, diag::take_back_cause::close);
    ours.socket.renumber(-1);
    ours.kept_open.reset();
}

void disconnect_number(std::unique_lock<socket_entry>& locked, int fd) noexcept {
    socket_entry& ours = *locked.mutex();
    const unlisting from_sets{ours, fd, ours.aliases == 1, false};
    locked.unlock();
    from_sets.carry_out();
    locked.lock();
    // Another thread may have closed the number meanwhile.
    if (table.find(fd) != &ours) return;
    if (ours.socket.fd() == fd && ours.aliases > 1) ours.socket.renumber(find_alias(ours, fd));
    if (ours.socket.fd() == fd) keep_open(ours);
    const descriptor_guard guard;
    const auto nothing = static_cast<int>(sys::call(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC));
    if (ours.socket.fd() == fd || nothing < 0 || sys::call(SYS_dup3, nothing, fd, O_CLOEXEC) < 0)
        ours.reset();
    if (nothing >= 0) sys::close(nothing);
}

void vacate(int fd) noexcept {
    if (!hidden_fd::is_hidden(fd) || vfork_child::is_running()) return;
    // Even a movable descriptor is known to the control plane, and closing the registry drops its entries.
    control_thread::pause stopped;
    stopped.tear_down();
    hidden_fd::move_away(fd);
}

bool make_room() noexcept {
    if (!control_thread::is_running() || vfork_child::is_running()) return false;
    rlimit limit{};
    const int lowest = hidden_fd::next_hidden(0);
    sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
    if (lowest < 0 || static_cast<rlim_t>(lowest) >= limit.rlim_cur) return false;
    control_thread::pause{}.tear_down();
    return true;
}

int lowest_free(int fd, unsigned epoch) noexcept {
    reissued(fd);
    if (fd < 0 || (epoch % 2 == 0 && epoch == descriptor_guard::epoch()) || !follows_new_descriptors())
        return fd;
    std::optional<descriptor_guard> guard{std::in_place};
    const int command = sys::call(SYS_fcntl, fd, F_GETFD) == FD_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD;
    const auto copy = static_cast<int>(sys::call(SYS_fcntl, fd, command, 0));
    if (copy < 0) return fd;
    sys::close(std::max(fd, copy));
    guard.reset();
    if (copy < fd) reissued(copy);
    return std::min(fd, copy);
}

void let_ours_pass() noexcept {
    // Not by taking the guard: a fork holds it while it waits for locks that the caller may have.
    if (control_thread::is_running()) descriptor_guard::await_release(400us);
}

void note_fork() noexcept {
    has_relatives.store(true);
}

}  // namespace usersmc::descriptors
