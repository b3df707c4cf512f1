#include "core/socket/tcp_header.hpp"

#include <catch2/catch.hpp>
#include <vector>

using usersmc::tcp_header;

namespace {

/// From port 40112 to port 80, with `before` bytes of other headers.
std::vector<std::byte> segment(std::size_t before, std::vector<int> options) {
    std::vector<int> bytes(before, 0x45);
    const int words = 5 + static_cast<int>(options.size()) / 4;
    bytes.insert(bytes.end(), {0x9c, 0xb0, 0, 80, 1, 2, 3, 4, 5, 6, 7, 8, words << 4, 2, 0, 0, 0, 0, 0, 0});
    bytes.insert(bytes.end(), options.begin(), options.end());
    std::vector<std::byte> packet;
    for (const int each : bytes) packet.push_back(static_cast<std::byte>(each));
    return packet;
}

}  // namespace

TEST_CASE("a TCP header is found behind any link and network header") {
    const auto packet =
        segment(GENERATE(20, 34, 38, 40, 54), {2, 4, 5, 180, 1, 1, 8, 10, 0, 0, 1, 0, 0, 0, 0, 9});
    const auto found = tcp_header::find(packet, 40112, 80);
    REQUIRE(found);
    CHECK(found->sequence == 0x01020304);
    CHECK(found->acknowledged == 0x05060708);
    REQUIRE(found->times);
    CHECK(std::pair{found->times->value, found->times->echo} == std::pair{256U, 9U});
    CHECK_FALSE(tcp_header::find(packet, 80, 40112));
    for (std::size_t size = 0; size < packet.size(); ++size)
        CHECK_FALSE(tcp_header::find(std::span{packet}.first(size), 40112, 80));
}

TEST_CASE("options that are missing or malformed give no timestamps") {
    const auto options = GENERATE(std::vector<int>{}, std::vector{3, 0, 8, 10}, std::vector{1, 1, 8, 10},
                                  std::vector{0, 1, 8, 10, 0, 0, 0, 1, 0, 0, 0, 2});
    const auto found = tcp_header::find(segment(20, options), 40112, 80);
    REQUIRE(found);
    CHECK_FALSE(found->times);
}
