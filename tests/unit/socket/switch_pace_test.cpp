#include "core/transport/switch_pace.hpp"

#include <catch2/catch.hpp>

using namespace usersmc;

namespace {

constexpr instant start{1h};
constexpr std::size_t stream = std::size_t{128} * 1024;

bool is_barred_at(switch_pace pace, instant when) {
    return pace.is_barred([&] { return when; });
}

}  // namespace

TEST_CASE("only a stream is held back, and a few small sends still pass") {
    switch_pace pace;
    CHECK_FALSE(pace.passed_offer(stream - 1, start));
    CHECK(pace.lets_pass(stream));
    CHECK(pace.passed_offer(1, start));
    CHECK_FALSE(pace.lets_pass(1000));
    CHECK(pace.lets_pass(400));
    CHECK_FALSE(pace.lets_pass(400));
}

TEST_CASE("a writer is held back while its reader moves, and for twice the bytes after one that stopped") {
    switch_pace pace;
    pace.passed_offer(stream, start);
    instant now = start;
    for (std::uint64_t read = 0; read < 100; ++read)
        REQUIRE((now = pace.keep_holding_back(read, {}, now)) != never);
    const instant stopped = now;
    for (instant next = now; next != never; next = pace.keep_holding_back(100, {}, now)) now = next;
    CHECK(now - stopped <= 30ms);
    CHECK_FALSE(pace.is_holding_back());
    CHECK_FALSE(pace.passed_offer(stream, now));
    CHECK(pace.passed_offer(stream, now));
}

TEST_CASE("a stall that repeats bars the lane for ever longer") {
    switch_pace pace;
    pace.stalled(50ms, false, false, start);
    CHECK_FALSE(is_barred_at(pace, start));
    SECTION("after the lane has been of use") {
        pace.stalled(50ms, false, true, start);
        CHECK_FALSE(is_barred_at(pace, start));
    }
    SECTION("at once") {
        pace.stalled(50ms, false, false, start);
        CHECK(is_barred_at(pace, start + 2s));
        CHECK_FALSE(is_barred_at(pace, start + 3s));
        pace.stalled(50ms, false, false, start);
        CHECK(is_barred_at(pace, start + 15s));
    }
}
