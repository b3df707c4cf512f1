#include "core/engine/process/hand_over.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/tcp.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "core/config/preloading.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/rights.hpp"
#include "core/engine/table/used_sockets.hpp"
#include "core/engine/vfork.hpp"
#include "core/engine/wait/settling.hpp"
#include "core/socket/custody.hpp"
#include "netns/socket_lookup.hpp"

namespace usersmc::hand_over {
namespace {

using diag::reason;
using ticket = custody::ticket;

constexpr std::string_view inherited_detail = "inherited by another program";
constexpr std::string_view passed_detail = "passed to a process with SCM_RIGHTS";
// Only numbers them.
constinit std::atomic<std::uint32_t> bequests{0};

/// What a ticket names. A go-between that we cannot see into is another program, or has another channel.
enum class way : std::uint8_t { own_process, child_of, to_channel, from_channel };

ticket ticket_for(way how, std::uint64_t number, std::string_view path = {}) noexcept {
    // execvp finds the directory out of our sight.
    const std::size_t name = std::hash<std::string_view>{}(path.substr(path.rfind('/') + 1));
    const std::uint64_t mixed = (name + number * 4 + static_cast<std::uint64_t>(how)) * 0x9e3779b97f4a7c15;
    return std::max<ticket>(static_cast<ticket>(mixed >> 32), 1);
}

std::uint32_t inode_of(int fd) noexcept {
    struct stat status {};
    sys::call(SYS_fstat, fd, &status);
    return static_cast<std::uint32_t>(status.st_ino);
}

std::uint32_t peer_inode_of(int channel) noexcept {
    try {
        return netns::unix_peer_of(inode_of(channel));
    } catch (const std::bad_alloc&) {
        return 0;
    }
}

ticket ticket_through(int channel) noexcept {
    const std::uint32_t receiver = peer_inode_of(channel);
    return receiver != 0 ? ticket_for(way::to_channel, receiver)
                         : ticket_for(way::from_channel, inode_of(channel));
}

/// 0 if the heir could not claim it.
ticket ticket_for(const heir& next) noexcept {
    if (next.path == nullptr || config::preloaded_library(next.environment).empty()) return 0;
    return ticket_for(next.is_spawned ? way::child_of : way::own_process, sys::getpid(), next.path);
}

bool has_ends(int fd, const socket_entry& ours) noexcept {
    return endpoint::local_of(fd) == ours.ends.local;
}

bool may_be_epoll_set(int fd) noexcept {
    struct statfs system {};
    return sys::call(SYS_fstatfs, fd, &system) < 0 || system.f_type == ANON_INODE_FS_MAGIC;
}

/// With the socket locked. It is lost unless `name()` gives a ticket that can be issued.
template <class Name>
bool lend(socket_entry& ours, int fd, reason why, std::string_view detail, bool may_repeat,
          Name name) noexcept {
    escape::pin(ours, {why, detail, ours.is_connected()});
    const custody::legacy facts{ours.socket.is_client(), ours.identity.hides_saved_syn, ours.identity.syn()};
    const ticket named = ours.is_lent() ? name() : 0;
    if (named != 0 && custody{fd, ours.sharers}.issue(named, may_repeat, facts)) return true;
    escape::pin(ours, {why, detail});
    return false;
}

/// 0 for anything but a connection that has been handed on.
ticket pending_ticket(int fd) noexcept {
    int protocol = 0;
    // Unlike fstat, this asks no file server.
    const bool is_tcp =
        sys::get_option(fd, SOL_SOCKET, SO_PROTOCOL, protocol) == 0 && protocol == IPPROTO_TCP;
    return is_tcp ? custody::pending(fd) : 0;
}

void adopt(int fd, ticket named, reason why) noexcept {
    const std::optional<endpoint> local = endpoint::local_of(fd);
    const std::optional<endpoint> peer = endpoint::peer_of(fd);
    front_end::watch_forks();
    const ref<socket_entry> ours = local && peer ? descriptors::add_socket(fd) : ref<socket_entry>{};
    if (!ours) return;
    const std::lock_guard guard{*ours};
    const std::optional<custody::legacy> facts = custody{fd, ours->sharers}.claim(named);
    ours->on(event::pinned{why, {}, facts.has_value()});
    if (!facts) return;
    ours->identity.hides_saved_syn = facts->hides_saved_syn;
    if (facts->syn) ours->identity.take_syn(*facts->syn);
    int reports_unread = 0;
    sys::get_option(fd, IPPROTO_TCP, TCP_INQ, reports_unread);
    ours->reports_unread = reports_unread != 0;
    ours->on(event::established{{net_cookie_of(fd), *local, *peer}, facts->is_client, true});
}

}  // namespace

bool is_inheritable(int fd) noexcept {
    return sys::call(SYS_fcntl, fd, F_GETFD) == 0;
}

void bequeath(const heir& next, function_ref<bool(int)> is_inherited) noexcept {
    const std::uint32_t round = ++bequests;
    const int vfork_pid = vfork_child::is_running() ? sys::getpid() : -1;
    for_each_descriptor<socket_entry>([&](int fd, socket_entry& ours) {
        const bool is_passed_on = is_inherited(fd);
        if (!is_passed_on && vfork_pid < 0) return;
        const std::lock_guard guard{ours};
        const bool is_copied = ours.vfork_copy.pid == vfork_pid;
        const int number = is_copied ? std::exchange(ours.vfork_copy, {}).fd : fd;
        if (!is_copied && (!is_passed_on || ours.bequest == round)) return;
        // A vfork child may have closed its other copies, or put something else in this one's place.
        if (vfork_pid > 0 && ours.is_connected() && !has_ends(number, ours)) {
            if (is_copied) escape::pin(ours, {reason::escaped_exec, inherited_detail});
            return;
        }
        if (vfork_pid > 0 && !is_copied && ours.is_connected()) ours.socket.renumber(fd);
        ours.bequest = round;
        const bool is_lent = lend(ours, number, reason::escaped_exec, inherited_detail, !next.is_spawned,
                                  [&] { return ticket_for(next); });
        if (is_lent && !next.is_spawned && vfork_pid < 0) ours.is_left_to_heir = true;
    });
    const instant began = clock_now();
    for_each_descriptor<socket_entry>([&](int fd, socket_entry& ours) {
        if (!ours.is_involved()) return;
        std::unique_lock guard{ours};
        if (ours.bequest == round || (vfork_pid < 0 && is_inherited(fd)))
            settle(guard, stream::purpose::hand_over, began);
    });
    for_each_descriptor<epoll_set>([&](int fd, epoll_set& ours) {
        if (is_inherited(fd) && (vfork_pid < 0 || may_be_epoll_set(fd)))
            escape::set(ours, reason::escaped_exec, true);
    });
}

void leave_to_heir() noexcept {
    for_each_used_socket([](std::unique_lock<socket_entry>& guard) {
        const socket_entry& ours = *guard.mutex();
        if (!ours.is_left_to_heir) return;
        ours.sharers.leave();
        custody{ours.socket.fd(), ours.sharers}.leave(ours.sharers.watch());
    });
}

void exec_failed() noexcept {
    // The ticket stays, for the next attempt along the PATH.
    for_each_used_socket([](std::unique_lock<socket_entry>& guard) {
        socket_entry& ours = *guard.mutex();
        if (!std::exchange(ours.is_left_to_heir, false)) return;
        ours.sharers.come_back();
        if (!custody{ours.socket.fd(), ours.sharers}.come_back())
            escape::pin(ours, {reason::escaped_exec, inherited_detail});
    });
}

void copied_by_vfork_child(int fd, int copy) noexcept {
    constexpr std::string_view detail = "duplicated by a vfork child";
    const ref<socket_entry> ours = look_up<socket_entry>(fd);
    if (!ours) return escape::descriptor(fd, reason::escaped_exec, detail);
    std::unique_lock guard{*ours};
    if (ours->is_connected() && !has_ends(fd, *ours)) return;
    if (ours->is_connected()) ours->socket.renumber(fd);
    const int pid = sys::getpid();
    escape::pin(*ours,
                {reason::escaped_exec, detail, ours->vfork_copy.pid == 0 || ours->vfork_copy.pid == pid});
    ours->vfork_copy = {pid, copy};
    settle(guard, stream::purpose::hand_over, clock_now());
}

void inherit(std::string_view path, std::span<const int> descriptors) noexcept {
    if (escape::ban() != reason::none) return;
    for (const int fd : descriptors) {
        const ticket named = table.find(fd) == nullptr ? pending_ticket(fd) : 0;
        if (named == 0 || (named != ticket_for(way::own_process, sys::getpid(), path) &&
                           named != ticket_for(way::child_of, sys::call(SYS_getppid), path)))
            continue;
        adopt(fd, named, reason::escaped_exec);
        for (const int other : descriptors) {
            std::array<std::uint64_t, 2> cookies{0, 1};
            sys::get_option(fd, SOL_SOCKET, SO_COOKIE, cookies[0]);
            if (other != fd) sys::get_option(other, SOL_SOCKET, SO_COOKIE, cookies[1]);
            if (cookies[0] == cookies[1]) descriptors::duplicated(fd, other);
        }
    }
}

void before_sending(int channel, const msghdr& message) noexcept {
    for_each_passed(message, SCM_RIGHTS, [&](int fd) {
        const ref<socket_entry> ours =
            vfork_child::is_running() ? ref<socket_entry>{} : look_up<socket_entry>(fd);
        if (!ours) return escape::descriptor(fd, reason::escaped_rights, passed_detail);
        std::unique_lock guard{*ours};
        lend(*ours, fd, reason::escaped_rights, passed_detail, false,
             [&] { return ticket_through(channel); });
        settle(guard, stream::purpose::hand_over, clock_now());
    });
}

void sending_failed(int channel, const msghdr& message) noexcept {
    for_each_passed(message, SCM_RIGHTS, [&](int fd) {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (!ours) return;
        const std::lock_guard guard{*ours};
        if (ours->is_lent()) custody{fd, ours->sharers}.withdraw(ticket_through(channel));
    });
}

void received(int channel, const msghdr& message, bool has_other_copy) noexcept {
    if (escape::ban() != reason::none || vfork_child::is_running()) return;
    for_each_passed(message, SCM_RIGHTS, [&](int fd) {
        const ticket named = pending_ticket(fd);
        if (named == 0) return;
        if (has_other_copy) return custody::add_stranger(fd);
        if (named == ticket_for(way::to_channel, inode_of(channel)) ||
            named == ticket_for(way::from_channel, peer_inode_of(channel)))
            adopt(fd, named, reason::escaped_rights);
    });
}

}  // namespace usersmc::hand_over
