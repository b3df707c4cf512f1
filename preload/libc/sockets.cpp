#include "core/engine/calls/sockets.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

USERSMC_EXPORT int socket(int domain, int type, int protocol) noexcept {
    return as_libc(
        [&] { return calls::socket(domain, type, protocol, call_of(real::socket, domain, type, protocol)); });
}

USERSMC_EXPORT int listen(int fd, int backlog) noexcept {
    return as_libc([&] { return calls::listen(fd, call_of(real::listen, fd, backlog)); });
}

USERSMC_EXPORT int accept(int listener, sockaddr* address, socklen_t* length) {
    return as_libc([&] {
        return calls::accept(listener, address, length, 0, call_of(real::accept, listener, address, length));
    });
}

USERSMC_EXPORT int accept4(int listener, sockaddr* address, socklen_t* length, int flags) {
    return as_libc([&] {
        return calls::accept(listener, address, length, flags,
                             call_of(real::accept4, listener, address, length, flags));
    });
}

USERSMC_EXPORT int connect(int fd, const sockaddr* address, socklen_t length) {
    return as_libc(
        [&] { return calls::connect(fd, address, length, call_of(real::connect, fd, address, length)); });
}
USERSMC_ALIAS(__connect, connect);

USERSMC_EXPORT int shutdown(int fd, int how) noexcept {
    return as_libc([&] { return calls::shut_down(fd, how, call_of(real::shutdown, fd, how)); });
}

USERSMC_EXPORT int getpeername(int fd, sockaddr* address, socklen_t* length) noexcept {
    return as_libc([&] {
        return calls::get_peer_name(fd, address, length, call_of(real::getpeername, fd, address, length));
    });
}

USERSMC_EXPORT int getsockopt(int fd, int level, int name, void* value, socklen_t* length) noexcept {
    return as_libc([&] {
        return calls::get_option(fd, level, name, value, length,
                                 call_of(real::getsockopt, fd, level, name, value, length));
    });
}

USERSMC_EXPORT int setsockopt(int fd, int level, int name, const void* value, socklen_t length) noexcept {
    return as_libc([&] {
        return calls::set_option(fd, level, name, value, length,
                                 call_of(real::setsockopt, fd, level, name, value, length));
    });
}
