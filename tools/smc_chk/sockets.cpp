#include "tools/smc_chk/sockets.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <unistd.h>

#include <memory>
#include <system_error>
#include <thread>

#include "base/address.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools {
namespace {

[[noreturn]] void throw_error(int error, const std::string& what) {
    throw std::system_error{error, std::generic_category(), what};
}

void limit_waits(int fd) {
    const timeval limit{.tv_sec = 10};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

void echo(int fd) {
    limit_waits(fd);
    std::array<char, 256> buffer{};
    ssize_t count = send(fd, greeting.data(), greeting.size(), MSG_NOSIGNAL);
    while (count > 0 && (count = recv(fd, buffer.data(), buffer.size(), 0)) > 0) {
        count = send(fd, buffer.data(), static_cast<std::size_t>(count), MSG_NOSIGNAL);
    }
    close(fd);
}

}  // namespace

int listen_on(unsigned port, bool only_ipv6) {
    endpoint everywhere{.port = static_cast<std::uint16_t>(port)};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 && !only_ipv6) {
        fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        everywhere.address = ip_address::from(in_addr{});
    } else {
        const int only = only_ipv6 ? 1 : 0;
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only, sizeof only);
    }
    const int on = 1;
    const socket_address address = everywhere.to_socket_address();
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, &address.any, address.length) != 0 || listen(fd, SOMAXCONN) != 0) {
        const int error = errno;
        throw_error(error, fmt::format("cannot listen on port {}", port));
    }
    return fd;
}

void serve(int listener) {
    for (;;) {
        const int fd = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
        if (fd >= 0) {
            std::thread{echo, fd}.detach();
        } else if (errno != ECONNABORTED && errno != EINTR) {
            throw_error(errno, "cannot accept");
        }
    }
}

int connect_to(const std::string& host, unsigned port, bool only_ipv6) {
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    const std::string name = bracketed ? host.substr(1, host.size() - 2) : host;
    const addrinfo hints{.ai_family = only_ipv6 ? AF_INET6 : AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    if (const int error = getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &first);
        error != 0) {
        throw std::runtime_error{
            fmt::format("cannot resolve '{}': {}", printable(host), gai_strerror(error))};
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, freeaddrinfo};
    int error = 0;
    for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
        const int fd = socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        limit_waits(fd);
        if (fd >= 0 && connect(fd, one->ai_addr, one->ai_addrlen) == 0) return fd;
        error = errno == EINPROGRESS ? ETIMEDOUT : errno;
        close(fd);
    }
    throw_error(error, fmt::format("cannot connect to {} port {}", printable(host), port));
}

}  // namespace usersmc::tools
