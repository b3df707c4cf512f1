#include "core/transport/smcr/verbs/reach.hpp"

#include <arpa/inet.h>

#include <catch2/catch.hpp>

using namespace usersmc;

namespace {

ip_address address(const std::string& text) {
    in6_addr parsed{};
    REQUIRE(inet_pton(AF_INET6, (text.find(':') == std::string::npos ? "::ffff:" + text : text).c_str(),
                      &parsed) == 1);
    return ip_address::from(parsed);
}

netns::inventory host(const std::string& own, std::uint8_t length) {
    netns::inventory seen;
    seen.interfaces.push_back({.index = 2, .addresses = {{address("fe80::1"), 64}, {address(own), length}}});
    return seen;
}

}  // namespace

TEST_CASE("a v1 server takes only clients of its own subnet") {
    const auto [server, client, length, is_shared] = GENERATE(table<std::string, std::string, int, bool>({
        {"192.0.2.1", "192.0.2.200", 24, true},
        {"192.0.2.1", "192.0.2.2", 25, false},
        {"192.0.2.1", "192.0.3.2", 24, false},
        {"2001:db8:a::1", "2001:db8:a::2", 64, true},
        {"2001:db8:a::1", "2001:db8:b::2", 64, false},
    }));
    const flow ends{1, {address(server)}, {address(client)}};
    const netns::inventory seen = host(server, ends.local.address.is_v4() ? 24 : 64);
    clc::prefix_area offered = verbs::prefixes_of(host(client, length), ends.peer.address);
    const bool in_the_rfcs_form = GENERATE(false, true);
    if (in_the_rfcs_form)
        offered.ipv4_subnet = {255, 255, 255, static_cast<std::uint8_t>(length == 25 ? 128 : 0)};
    link::refusal why_not;
    CHECK(verbs::shares_subnet(seen, ends, offered, why_not) == is_shared);
    CHECK((why_not.why == diag::reason::different_prefix) == !is_shared);
}

TEST_CASE("a v1 Proposal names the client's network, as Linux does") {
    const ip_address own = address("192.0.2.200");
    CHECK((verbs::prefixes_of(host("192.0.2.200", 25), own) == clc::prefix_area{{192, 0, 2, 128}, 25}));
}
