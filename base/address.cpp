#include "base/address.hpp"

#include <cstring>

#include "base/sys.hpp"

namespace usersmc {
namespace {

constexpr std::array<std::uint8_t, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::size_t group_count = 8;

std::optional<endpoint> query(long call, int socket) noexcept {
    socket_address address;
    if (sys::call(call, socket, &address.any, &address.length) < 0) return std::nullopt;
    return endpoint::from(&address.any, address.length);
}

unsigned group(const ip_address& address, std::size_t index) noexcept {
    return address.bytes[2 * index] * 256U + address.bytes[2 * index + 1];
}

/// The longest run of two or more zero groups, as [first, last); empty and past the end if there is none.
std::pair<std::size_t, std::size_t> zero_run(const ip_address& address) noexcept {
    std::pair best{group_count, group_count};
    for (std::size_t first = 0; first < group_count; ++first) {
        std::size_t last = first;
        while (last < group_count && group(address, last) == 0) ++last;
        if (last - first > std::max<std::size_t>(1, best.second - best.first)) best = {first, last};
    }
    return best;
}

}  // namespace

ip_address ip_address::from(const in_addr& address) noexcept {
    ip_address result;
    std::memcpy(result.bytes.data(), v4_prefix.data(), v4_prefix.size());
    std::memcpy(result.bytes.data() + v4_prefix.size(), &address, sizeof address);
    return result;
}

ip_address ip_address::from(const in6_addr& address) noexcept {
    ip_address result;
    std::memcpy(result.bytes.data(), &address, sizeof address);
    return result;
}

bool ip_address::is_v4() const noexcept {
    return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool ip_address::is_unspecified() const noexcept {
    return is_v4() ? v4().s_addr == 0 : *this == ip_address{};
}

in_addr ip_address::v4() const noexcept {
    in_addr result{};
    std::memcpy(&result, bytes.data() + v4_prefix.size(), sizeof result);
    return result;
}

std::optional<endpoint> endpoint::from(const sockaddr* address, socklen_t length) noexcept {
    if (address == nullptr || length < sizeof(sockaddr_in)) return std::nullopt;
    socket_address copy;
    std::memcpy(&copy.v6, address, std::min<std::size_t>(length, sizeof copy.v6));
    if (copy.any.sa_family == AF_INET) {
        return endpoint{ip_address::from(copy.v4.sin_addr), ntohs(copy.v4.sin_port)};
    }
    if (copy.any.sa_family == AF_INET6 && length >= offsetof(sockaddr_in6, sin6_scope_id)) {
        return endpoint{ip_address::from(copy.v6.sin6_addr), ntohs(copy.v6.sin6_port)};
    }
    return std::nullopt;
}

std::optional<endpoint> endpoint::local_of(int socket) noexcept {
    return query(SYS_getsockname, socket);
}

std::optional<endpoint> endpoint::peer_of(int socket) noexcept {
    return query(SYS_getpeername, socket);
}

socket_address endpoint::to_socket_address() const noexcept {
    socket_address result;
    if (address.is_v4()) {
        result.v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = address.v4()};
        result.length = sizeof result.v4;
    } else {
        result.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        std::memcpy(&result.v6.sin6_addr, address.bytes.data(), address.bytes.size());
    }
    return result;
}

net_cookie net_cookie_of(int socket) noexcept {
    net_cookie cookie = 0;
    sys::get_option(socket, SOL_SOCKET, SO_NETNS_COOKIE, cookie);
    return cookie;
}

address_text to_text(const ip_address& address) noexcept {
    const auto& bytes = address.bytes;
    if (address.is_v4()) return address_text::of(bytes[12], '.', bytes[13], '.', bytes[14], '.', bytes[15]);
    address_text text;
    const auto [first, last] = zero_run(address);
    for (std::size_t i = 0; i < group_count; ++i) {
        if (i == first) text << "::";
        if (i >= first && i < last) continue;
        if (i != 0 && i != last) text << ':';
        text << hex{group(address, i)};
    }
    return text;
}

address_text to_text(const endpoint& where) noexcept {
    if (where.address.is_v4()) return address_text::of(to_text(where.address), ':', where.port);
    return address_text::of('[', to_text(where.address), "]:", where.port);
}

}  // namespace usersmc
