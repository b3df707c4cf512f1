#pragma once
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "base/fixed_text.hpp"

namespace usersmc {

/// SO_NETNS_COOKIE: unique for a network namespace until reboot.
using net_cookie = std::uint64_t;

/// IPv4 addresses are held in their v4-mapped form, so both spellings compare equal.
struct ip_address {
    std::array<std::uint8_t, 16> bytes{};

    static ip_address from(const in_addr& address) noexcept;
    static ip_address from(const in6_addr& address) noexcept;
    [[nodiscard]] bool is_v4() const noexcept;
    [[nodiscard]] bool is_unspecified() const noexcept;
    [[nodiscard]] bool is_link_local() const noexcept { return bytes[0] == 0xfe && bytes[1] >> 6 == 2; }
    /// Only if is_v4().
    [[nodiscard]] in_addr v4() const noexcept;
    auto operator<=>(const ip_address&) const = default;
};

/// A socket address of either family with its length, as system calls take it.
struct socket_address {
    union {
        sockaddr any;
        sockaddr_in v4;
        sockaddr_in6 v6{};
    };
    socklen_t length = sizeof(sockaddr_in6);
};

struct endpoint {
    ip_address address;
    std::uint16_t port = 0;  ///< Host order.

    /// Nothing if `address` is not a whole AF_INET or AF_INET6 address.
    static std::optional<endpoint> from(const sockaddr* address, socklen_t length) noexcept;
    static std::optional<endpoint> local_of(int socket) noexcept;
    static std::optional<endpoint> peer_of(int socket) noexcept;
    /// AF_INET for an IPv4 address, else AF_INET6.
    [[nodiscard]] socket_address to_socket_address() const noexcept;
    auto operator<=>(const endpoint&) const = default;
};

/// One end's view of a TCP connection.
struct flow {
    net_cookie net = 0;
    endpoint local;
    endpoint peer;
    auto operator<=>(const flow&) const = default;
};

/// The socket's namespace, or 0 if the kernel does not tell.
net_cookie net_cookie_of(int socket) noexcept;

using address_text = fixed_text<55>;
/// `192.0.2.1` or `2001:db8::1`. Async-signal-safe, unlike inet_ntop.
address_text to_text(const ip_address& address) noexcept;
/// `192.0.2.1:80` or `[2001:db8::1]:80`.
address_text to_text(const endpoint& where) noexcept;

}  // namespace usersmc
