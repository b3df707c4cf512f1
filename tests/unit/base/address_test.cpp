#include "base/address.hpp"

#include <arpa/inet.h>

#include <catch2/catch.hpp>

using namespace usersmc;

TEST_CASE("a v4-mapped address equals its IPv4 form") {
    sockaddr_in plain{.sin_family = AF_INET, .sin_port = htons(80)};
    sockaddr_in6 mapped{.sin6_family = AF_INET6, .sin6_port = htons(80)};
    inet_pton(AF_INET, "192.0.2.1", &plain.sin_addr);
    inet_pton(AF_INET6, "::ffff:192.0.2.1", &mapped.sin6_addr);
    const auto first = endpoint::from(reinterpret_cast<sockaddr*>(&plain), sizeof plain);
    const auto second = endpoint::from(reinterpret_cast<sockaddr*>(&mapped), sizeof mapped);
    REQUIRE(first);
    CHECK(first == second);
    CHECK(to_text(*second).view() == "192.0.2.1:80");
}

TEST_CASE("IPv6 endpoints print in brackets, and short addresses are refused") {
    sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(6379)};
    inet_pton(AF_INET6, "2001:db8:0:0:1:0:0:0", &address.sin6_addr);
    const auto* raw = reinterpret_cast<sockaddr*>(&address);
    CHECK(to_text(*endpoint::from(raw, sizeof address)).view() == "[2001:db8:0:0:1::]:6379");
    CHECK_FALSE(endpoint::from(raw, 8));
}
