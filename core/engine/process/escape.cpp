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

void pin(socket_entry& ours, int fd, diag::reason why, std::string_view detail) noexcept {
    const std::lock_guard guard{ours};
    // A vfork child may have closed its other copies, or put something else in this one's place.
    if (fd >= 0 && vfork_child::is_running() && ours.is_connected()) {
        const std::optional<endpoint> local = endpoint::local_of(fd);
        if (local != ours.ends.local) return;
        ours.socket.renumber(fd);
    }
    // A socket option changes what the connections can do, but not who accepts them.
    if (why != diag::reason::socket_option) announcement::before_escape(ours);
    ours.on(event::pinned{why, detail});
    discovery::tell_peer(ours);
}

bool is_inheritable(int fd) noexcept {
    return sys::call(SYS_fcntl, fd, F_GETFD) == 0;
}

}  // namespace

void suspend(socket_entry& ours, diag::take_back_cause cause) noexcept {
    std::unique_lock guard{ours};
    if (ours.is<state::seeking>()) ours.on(event::came_to_rest{});
    ours.lanes()->leave(cause, true);
    settle(guard, stream::purpose::hand_over, clock_now());
}

void socket(socket_entry& ours, diag::reason why, std::string_view detail) noexcept {
    pin(ours, -1, why, detail);
    settle(ours, stream::purpose::hand_over, clock_now());
}

void set(epoll_set& ours, diag::reason why) noexcept {
    for (;;) {
        std::unique_lock guard{ours};
        ours.go_raw(why);
        const ref<socket_entry> member = ours.blinded_socket();
        guard.unlock();
        if (!member) return;
        socket(*member, why, "an epoll set that holds it is out of our sight");
    }
}

void descriptor(int fd, diag::reason why, std::string_view detail) noexcept {
    if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
        pin(*ours, fd, why, detail);
        settle(*ours, stream::purpose::hand_over, clock_now());
    } else if (const ref<epoll_set> events = look_up<epoll_set>(fd)) {
        set(*events, why);
    }
}

void rights(const msghdr& message) noexcept {
    auto& walked = const_cast<msghdr&>(message);
    const auto* end = static_cast<const unsigned char*>(message.msg_control) + message.msg_controllen;
    for (cmsghdr* part = CMSG_FIRSTHDR(&walked); part != nullptr; part = CMSG_NXTHDR(&walked, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
        const unsigned char* data = CMSG_DATA(part);
        for (std::size_t at = 0;
             CMSG_LEN(at + sizeof(int)) <= part->cmsg_len && data + at + sizeof(int) <= end;
             at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, data + at, sizeof fd);
            descriptor(fd, diag::reason::escaped_rights, "passed to a process with SCM_RIGHTS");
        }
    }
}

void inheritable(bool (*is_spared)(int fd, const void* context), const void* context) noexcept {
    const auto escapes = [&](int fd) {
        return is_inheritable(fd) && (is_spared == nullptr || !is_spared(fd, context));
    };
    for_each_descriptor<socket_entry>([&](int fd, socket_entry& ours) {
        if (escapes(fd)) pin(ours, fd, diag::reason::escaped_exec, "inherited by another program");
    });
    const instant began = clock_now();
    for_each_descriptor<socket_entry>([&](int fd, socket_entry& ours) {
        if (ours.is_involved() && escapes(fd)) settle(ours, stream::purpose::hand_over, began);
    });
    for_each_descriptor<epoll_set>([&](int fd, epoll_set& ours) {
        if (escapes(fd)) set(ours, diag::reason::escaped_exec);
    });
}

void socket_soon(socket_entry& ours, diag::reason why, std::string_view detail) noexcept {
    pin(ours, -1, why, detail);
}

void everything_soon(diag::reason why, std::string_view detail) noexcept {
    diag::reason none = diag::reason::none;
    banned.compare_exchange_strong(none, why);
    for_each_descriptor<socket_entry>([&](int /*fd*/, socket_entry& ours) { pin(ours, -1, why, detail); });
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
