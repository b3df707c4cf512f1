#include <netinet/in.h>

#include "core/handshake/announcement.hpp"
#include "core/handshake/discovery.hpp"
#include "preload/entry/making.hpp"
#include "preload/io/options.hpp"
#include "preload/io/review.hpp"
#include "preload/io/route.hpp"
#include "preload/io/send_order.hpp"
#include "preload/process/descriptors.hpp"
#include "preload/process/escape.hpp"
#include "preload/process/fork.hpp"
#include "preload/runtime/lifting.hpp"
#include "preload/runtime/real.hpp"

using namespace usersmc;

namespace {

bool is_tcp(int domain, int type, int protocol) noexcept {
    return (domain == AF_INET || domain == AF_INET6) &&
           (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
           (protocol == 0 || protocol == IPPROTO_TCP);
}

void mark(int fd, void (*as)(connection&) noexcept) noexcept {
    const ref<socket_entry> ours = look_up<socket_entry>(fd);
    if (!ours) return;
    const std::lock_guard guard{*ours};
    as(*ours);
}

void follow_creation_flags(int fd, int flags) noexcept {
    if ((flags & SOCK_NONBLOCK) != 0)
        mark(fd, [](connection& ours) noexcept { ours.expect_non_blocking(true); });
}

/// A listener that came through exec or SCM_RIGHTS is followed from its first use. Its connections are ours
/// alone.
ref<socket_entry> adopt_listener(int fd) noexcept {
    int protocol = 0;
    int listens = 0;
    if (escape::ban() == diag::reason::seccomp ||
        sys::get_option(fd, SOL_SOCKET, SO_PROTOCOL, protocol) < 0 || protocol != IPPROTO_TCP ||
        sys::get_option(fd, SOL_SOCKET, SO_ACCEPTCONN, listens) < 0 || listens == 0) {
        return {};
    }
    static constinit mutex one_at_a_time;
    const std::lock_guard guard{one_at_a_time};
    if (ref<socket_entry> adopted = look_up<socket_entry>(fd)) return adopted;
    ref<socket_entry> listener = descriptors::add_socket(fd);
    if (listener) descriptors::start_listening(*listener);
    mark(fd, announcement::mark_listener);
    // An earlier holder's TCP_SAVE_SYN was nearly surely this library's.
    mark(fd, [](connection& ours) noexcept {
        discovery::prepare_listener(ours);
        ours.identity().hides_saved_syn = true;
    });
    return listener;
}

void follow_accepted(int listener_fd, int fd, std::optional<endpoint> peer) noexcept {
    const ref<socket_entry> listener = look_up<socket_entry>(listener_fd);
    if (!listener) return;
    std::unique_lock guard{*listener};
    const flow listening = listener->ends();
    const diag::reason inherited = listener->pinned_for();
    const bool hides_saved_syn = listener->identity().hides_saved_syn;
    guard.unlock();
    if (!peer) peer = endpoint::peer_of(fd);
    const std::optional<endpoint> local =
        listening.local.address.is_unspecified() ? endpoint::local_of(fd) : listening.local;
    const ref<socket_entry> ours = local && peer ? descriptors::add_socket(fd) : ref<socket_entry>{};
    if (!ours) return;
    ours->identity().hides_saved_syn = hides_saved_syn;
    // A connection inherits its listener's options, but not its holders.
    if (inherited == diag::reason::socket_option) escape::socket(*ours, inherited, {});
    review::accepted(*ours, {listening.net, *local, *peer});
}

template <class Kernel>
int accept_connection(int listener, sockaddr* address, socklen_t* length, int flags, Kernel kernel) {
    if (!called_by_program()) return make_for_library(kernel);
    if (!io::is_ours(listener) && !inside([&] { return static_cast<bool>(adopt_listener(listener)); }))
        return issued(kernel());
    const socklen_t room = address != nullptr && length != nullptr ? *length : 0;
    const unsigned epoch = descriptor_guard::epoch();
    const int made = make_descriptor(kernel);
    if (made < 0) return made;
    return inside([&] {
        const int fd = descriptors::lowest_free(made, epoch);
        follow_accepted(listener, fd,
                        room > 0 && *length <= room ? endpoint::from(address, *length) : std::nullopt);
        follow_creation_flags(fd, flags);
        return fd;
    });
}

/// `work(socket)` returns a negative errno on failure.
template <class Work, class Kernel>
int on_socket(int fd, Work work, Kernel kernel) {
    if (called_by_program() && hidden_fd::is_hidden(fd)) return to_libc_int(-EBADF);
    if (!io::is_ours(fd)) return kernel();
    return to_libc_int(inside([&] {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        return ours ? work(*ours) : from_libc(kernel());
    }));
}

}  // namespace

USERSMC_EXPORT int socket(int domain, int type, int protocol) noexcept {
    const auto kernel = [&] { return real::socket(domain, type, protocol); };
    if (!called_by_program()) return make_for_library(kernel);
    const unsigned epoch = descriptor_guard::epoch();
    const int made = make_descriptor(kernel);
    if (made < 0) return made;
    return inside([&] {
        const int fd = descriptors::lowest_free(made, epoch);
        if (!is_tcp(domain, type, protocol)) return fd;
        forking::register_with_libc();
        descriptors::add_socket(fd);
        follow_creation_flags(fd, type);
        return fd;
    });
}

USERSMC_EXPORT int listen(int fd, int backlog) noexcept {
    // A client may connect the moment that the port is open, and must find it announced.
    if (io::is_ours(fd)) inside([&] { discovery::announce_listener(fd); });
    if (io::is_ours(fd)) inside([&] { mark(fd, announcement::mark_listener); });
    if (io::is_ours(fd)) inside([&] { mark(fd, discovery::prepare_listener); });
    const int result = real::listen(fd, backlog);
    if (result < 0 || !called_by_program()) return result;
    inside([&] {
        const ref<socket_entry> ours = look_up<socket_entry>(fd);
        if (ours) descriptors::start_listening(*ours);
        if (!ours) adopt_listener(fd);
    });
    return result;
}

USERSMC_EXPORT int accept(int listener, sockaddr* address, socklen_t* length) {
    return accept_connection(listener, address, length, 0,
                             [&] { return real::accept(listener, address, length); });
}

USERSMC_EXPORT int accept4(int listener, sockaddr* address, socklen_t* length, int flags) {
    return accept_connection(listener, address, length, flags,
                             [&] { return real::accept4(listener, address, length, flags); });
}

USERSMC_EXPORT int connect(int fd, const sockaddr* address, socklen_t length) {
    const auto kernel = [&] { return real::connect(fd, address, length); };
    if (!io::is_ours(fd)) return static_cast<int>(io::pass_through(fd, direction::send, kernel));
    const std::optional<endpoint> server = endpoint::from(address, length);
    inside([&] {
        if (server) {
            discovery::announce_client(server->port);
            mark(fd, [](connection& ours) noexcept {
                announcement::mark_client(ours);
                ours.identity().before_connect(ours.socket(), clock_now());
            });
        } else if (address != nullptr && length >= sizeof address->sa_family &&
                   address->sa_family == AF_UNSPEC) {
            escape::descriptor(fd, diag::reason::socket_option, "connect(AF_UNSPEC)");
        }
    });
    const int result = kernel();
    kernel_pace::stir();
    if (server && (result == 0 || errno == EINPROGRESS || errno == EINTR || errno == EISCONN)) {
        inside([&] {
            mark(fd, [](connection& ours) noexcept { ours.identity().after_connect(clock_now()); });
            if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) review::connected(*ours);
        });
    }
    return result;
}
USERSMC_ALIAS(__connect, connect);

USERSMC_EXPORT int shutdown(int fd, int how) noexcept {
    io::this_thread_sends.used_kernel(fd);
    return on_socket(
        fd, [&](socket_entry& ours) { return io::shut_down(ours, fd, how); },
        [&] {
            return static_cast<int>(
                io::pass_through(fd, direction::send, [&] { return real::shutdown(fd, how); }));
        });
}

USERSMC_EXPORT int getpeername(int fd, sockaddr* address, socklen_t* length) noexcept {
    const int errno_before = errno;
    const int result = real::getpeername(fd, address, length);
    if (result == 0 || errno != ENOTCONN || !io::is_ours(fd)) return result;
    errno = errno_before;
    return on_socket(
        fd, [&](socket_entry& ours) { return io::masked_peer_name(ours, fd, address, length); },
        [] { return to_libc_int(-ENOTCONN); });
}

USERSMC_EXPORT int getsockopt(int fd, int level, int name, void* value, socklen_t* length) noexcept {
    return on_socket(
        fd, [&](socket_entry& ours) { return io::get_option(ours, fd, level, name, value, length); },
        [&] { return real::getsockopt(fd, level, name, value, length); });
}

USERSMC_EXPORT int setsockopt(int fd, int level, int name, const void* value, socklen_t length) noexcept {
    return on_socket(
        fd, [&](socket_entry& ours) { return io::set_option(ours, fd, level, name, value, length); },
        [&] { return real::setsockopt(fd, level, name, value, length); });
}
