#include "core/engine/calls/sockets.hpp"

#include <netinet/in.h>

#include "core/engine/calls/descriptors.hpp"
#include "core/engine/io/options.hpp"
#include "core/engine/io/pass_through.hpp"
#include "core/engine/io/upgrade_check.hpp"
#include "core/engine/process/escape.hpp"
#include "core/negotiate/announcement.hpp"
#include "core/negotiate/discovery.hpp"

namespace usersmc::calls {
namespace {

bool is_tcp(int domain, int type, int protocol) noexcept {
    return (domain == AF_INET || domain == AF_INET6) &&
           (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
           (protocol == 0 || protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP);
}

int protocol_of(int fd) noexcept {
    int protocol = 0;
    sys::get_option(fd, SOL_SOCKET, SO_PROTOCOL, protocol);
    return protocol;
}

void keep_multipath_on_tcp(socket_entry& ours) noexcept {
    escape::socket(ours, diag::reason::multipath, "IPPROTO_MPTCP");
}

void prepare_listener(socket_entry& ours) noexcept {
    const std::lock_guard guard{ours};
    if (!ours.is_multipath) announcement::mark_listener(ours);
    discovery::prepare_listener(ours);
}

void mark(int fd, void (*as)(connection&) noexcept) noexcept {
    const ref<socket_entry> ours = look_up<socket_entry>(fd);
    if (!ours) return;
    const std::lock_guard guard{*ours};
    as(*ours);
}

void follow_creation_flags(int fd, int flags) noexcept {
    if ((flags & SOCK_NONBLOCK) != 0) mark(fd, [](connection& ours) noexcept { ours.forget_options(true); });
}

/// A listener that came through exec or SCM_RIGHTS is followed from its first use. Its connections are ours
/// alone.
ref<socket_entry> adopt_listener(int fd) noexcept {
    const int protocol = escape::ban() == diag::reason::seccomp ? 0 : protocol_of(fd);
    int listens = 0;
    if ((protocol != IPPROTO_TCP && protocol != IPPROTO_MPTCP) ||
        sys::get_option(fd, SOL_SOCKET, SO_ACCEPTCONN, listens) < 0 || listens == 0) {
        return {};
    }
    static constinit mutex one_at_a_time;
    const std::lock_guard guard{one_at_a_time};
    if (ref<socket_entry> adopted = look_up<socket_entry>(fd)) return adopted;
    ref<socket_entry> listener = descriptors::add_socket(fd);
    if (!listener) return {};
    listener->is_multipath = protocol == IPPROTO_MPTCP;
    descriptors::start_listening(*listener);
    prepare_listener(*listener);
    // An earlier holder's TCP_SAVE_SYN was nearly surely this library's.
    mark(fd, [](connection& ours) noexcept { ours.identity.hides_saved_syn = true; });
    return listener;
}

void follow_accepted(int listener_fd, int fd, std::optional<endpoint> peer) noexcept {
    const ref<socket_entry> listener = look_up<socket_entry>(listener_fd);
    if (!listener) return;
    std::unique_lock guard{*listener};
    const flow listening = listener->ends;
    const diag::reason inherited = listener->pinned_for;
    const bool hides_saved_syn = listener->identity.hides_saved_syn;
    guard.unlock();
    if (!peer) peer = endpoint::peer_of(fd);
    const std::optional<endpoint> local =
        listening.local.address.is_unspecified() ? endpoint::local_of(fd) : listening.local;
    const ref<socket_entry> ours = local && peer ? descriptors::add_socket(fd) : ref<socket_entry>{};
    if (!ours) return;
    ours->identity.hides_saved_syn = hides_saved_syn;
    ours->reports_unread = listener->reports_unread.load();
    // A connection inherits its listener's options, but not its holders.
    if (inherited == diag::reason::socket_option) escape::socket(*ours, inherited, {});
    if (listener->is_multipath && protocol_of(fd) != IPPROTO_TCP) keep_multipath_on_tcp(*ours);
    upgrade_check::accepted(*ours, {listening.net, *local, *peer});
}

long on_socket(int fd, function_ref<long(socket_entry&)> work, kernel_call otherwise) {
    if (io::looks_closed(fd)) return -EBADF;
    if (!io::is_ours(fd)) return otherwise();
    const entry stay;
    const ref<socket_entry> ours = look_up<socket_entry>(fd);
    return ours ? work(*ours) : otherwise();
}

}  // namespace

long socket(int domain, int type, int protocol, kernel_call kernel) {
    if (!called_by_program()) return make_for_library(kernel);
    return make_lowest_descriptor(kernel, [&](int fd) {
        if (!is_tcp(domain, type, protocol)) return;
        front_end::watch_forks();
        if (const ref<socket_entry> ours = descriptors::add_socket(fd))
            ours->is_multipath = protocol == IPPROTO_MPTCP;
        follow_creation_flags(fd, type);
    });
}

long listen(int fd, kernel_call kernel) {
    // A client may connect the moment that the port is open, and must find it announced.
    if (io::is_ours(fd)) {
        const entry stay;
        discovery::announce_listener(fd);
        if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) prepare_listener(*ours);
    }
    const long result = kernel();
    if (result < 0 || !called_by_program()) return result;
    const entry stay;
    const ref<socket_entry> ours = look_up<socket_entry>(fd);
    if (ours) descriptors::start_listening(*ours);
    if (!ours) adopt_listener(fd);
    return result;
}

long accept(int listener, const sockaddr* address, const socklen_t* length, int flags, kernel_call kernel) {
    if (!called_by_program()) return make_for_library(kernel);
    if (!io::is_ours(listener) && !inside([&] { return static_cast<bool>(adopt_listener(listener)); }))
        return issued(static_cast<int>(kernel()));
    const socklen_t room = address != nullptr && length != nullptr ? *length : 0;
    return make_lowest_descriptor(kernel, [&](int fd) {
        follow_accepted(listener, fd,
                        room > 0 && *length <= room ? endpoint::from(address, *length) : std::nullopt);
        follow_creation_flags(fd, flags);
    });
}

long connect(int fd, const sockaddr* address, socklen_t length, kernel_call kernel) {
    if (!io::is_ours(fd)) return io::pass_through(fd, direction::send, kernel);
    const std::optional<endpoint> server = endpoint::from(address, length);
    inside([&] {
        if (server) {
            discovery::announce_client(server->port);
            if (const ref<socket_entry> ours = look_up<socket_entry>(fd); ours && ours->is_multipath)
                keep_multipath_on_tcp(*ours);
            mark(fd, [](connection& ours) noexcept {
                announcement::mark_client(ours);
                ours.identity.before_connect(ours.socket, clock_now());
            });
        } else if (address != nullptr && length >= sizeof address->sa_family &&
                   address->sa_family == AF_UNSPEC) {
            escape::descriptor(fd, diag::reason::socket_option, "connect(AF_UNSPEC)");
        }
    });
    const long result = kernel();
    kernel_pace::stir();
    if (server && (result == 0 || result == -EINPROGRESS || result == -EINTR || result == -EISCONN)) {
        const entry stay;
        mark(fd, [](connection& ours) noexcept { ours.identity.after_connect(clock_now()); });
        if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) upgrade_check::connected(*ours);
    }
    return result;
}

long shut_down(int fd, int how, kernel_call kernel) {
    own_thread.sends.used_kernel(fd);
    return on_socket(
        fd, [&](socket_entry& ours) { return io::shut_down(ours, fd, how, kernel); },
        [&] { return io::pass_through(fd, direction::send, kernel); });
}

long get_peer_name(int fd, sockaddr* address, socklen_t* length, kernel_call kernel) {
    const long result = kernel();
    if (result != -ENOTCONN || !io::is_ours(fd)) return result;
    return on_socket(
        fd, [&](socket_entry& ours) { return io::masked_peer_name(ours, fd, address, length); },
        [&] { return result; });
}

long get_option(int fd, int level, int name, void* value, socklen_t* length, kernel_call kernel) {
    return on_socket(
        fd, [&](socket_entry& ours) { return io::get_option(ours, fd, level, name, value, length, kernel); },
        kernel);
}

long set_option(int fd, int level, int name, const void* value, socklen_t length, kernel_call kernel) {
    return on_socket(
        fd, [&](socket_entry& ours) { return io::set_option(ours, level, name, value, length, kernel); },
        kernel);
}

}  // namespace usersmc::calls
