#include "core/engine/process/escape.hpp"

#include <fcntl.h>

#include <cstring>

#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"
#include "core/engine/wait/settling.hpp"
#include "core/negotiate/announcement.hpp"
#include "core/negotiate/discovery.hpp"

namespace usersmc::escape {
namespace {

// Set before the sockets are visited, and read after a new one is in the table, so none is missed.
constinit std::atomic<diag::reason> banned{diag::reason::none};
// Set once `everything` has run to its end, so that no socket has or can get a lane.
constinit std::atomic<bool> all_on_tcp{false};

void lock_and_pin(socket_entry& ours, int fd, const event::pinned& how) noexcept {
    const std::lock_guard guard{ours};
    // A vfork child may have closed its other copies, or put something else in this one's place.
    if (fd >= 0 && vfork_child::is_running() && ours.is_connected()) {
        const std::optional<endpoint> local = endpoint::local_of(fd);
        if (local != ours.ends.local) return;
        ours.socket.renumber(fd);
    }
    pin(ours, how);
}

}  // namespace

void pin(socket_entry& ours, const event::pinned& how) noexcept {
    // Neither a socket option nor the way in which a listener is waited for changes who accepts from it.
    const bool is_only_watched = how.why == diag::reason::nested_epoll && ours.is<state::listening>();
    if (how.why != diag::reason::socket_option && !is_only_watched) announcement::before_escape(ours);
    ours.on(how);
    discovery::tell_peer(ours);
}

void suspend(socket_entry& ours, diag::take_back_cause cause) noexcept {
    std::unique_lock guard{ours};
    if (ours.is<state::seeking>()) ours.on(event::came_to_rest{});
    ours.lanes()->leave(cause, true);
    settle(guard, stream::purpose::hand_over, clock_now());
}

void socket(socket_entry& ours, diag::reason why, std::string_view detail, bool is_loan) noexcept {
    lock_and_pin(ours, -1, {why, detail, is_loan});
    settle(ours, stream::purpose::hand_over, clock_now());
}

void set(epoll_set& ours, diag::reason why, bool is_loan) noexcept {
    for (;;) {
        std::unique_lock guard{ours};
        ours.go_raw(why, is_loan);
        const ref<socket_entry> member = ours.blinded_socket();
        guard.unlock();
        if (!member) return;
        socket(*member, why, "an epoll set that holds it is out of our sight", is_loan);
    }
}

void descriptor(int fd, diag::reason why, std::string_view detail) noexcept {
    if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
        lock_and_pin(*ours, fd, {why, detail});
        settle(*ours, stream::purpose::hand_over, clock_now());
    } else if (const ref<epoll_set> events = look_up<epoll_set>(fd)) {
        set(*events, why);
    }
}

void to_stdio(int fd, std::string_view detail, bool is_by_number) noexcept {
    const ref<socket_entry> ours =
        vfork_child::is_running() ? ref<socket_entry>{} : look_up<socket_entry>(fd);
    if (!ours) return descriptor(fd, diag::reason::escaped_stdio, detail);
    std::unique_lock guard{*ours};
    ours->may_be_in_stdio = ours->may_be_in_stdio || !is_by_number;
    pin(*ours, {diag::reason::escaped_stdio, detail, true});
    settle(guard, stream::purpose::hand_over, clock_now());
}

void socket_soon(socket_entry& ours, diag::reason why, std::string_view detail) noexcept {
    lock_and_pin(ours, -1, {why, detail});
}

void everything_soon(diag::reason why, std::string_view detail) noexcept {
    diag::reason none = diag::reason::none;
    banned.compare_exchange_strong(none, why);
    for_each_descriptor<socket_entry>([&](int /*fd*/, socket_entry& ours) {
        lock_and_pin(ours, -1, {why, detail});
    });
}

void everything(diag::reason why, std::string_view detail) noexcept {
    if (why == diag::reason::seccomp) {
        banned.store(why);
    } else if (all_on_tcp.load()) {
        return;
    }
    everything_soon(why, detail);
    const instant began = clock_now();
    for_each_descriptor<socket_entry>(
        [&](int /*fd*/, socket_entry& ours) { settle(ours, stream::purpose::hand_over, began); });
    control_thread::pause{}.tear_down();
    for_each_descriptor<epoll_set>([&](int /*fd*/, epoll_set& ours) { set(ours, why); });
    all_on_tcp.store(true);
}

diag::reason ban() noexcept {
    return banned.load();
}

}  // namespace usersmc::escape
