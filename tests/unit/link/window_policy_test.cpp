#include "core/transport/smcr/verbs/window_policy.hpp"

#include <catch2/catch.hpp>

using namespace usersmc;
using verbs::window_policy;
using enum window_policy::verdict;

namespace {

/// A stream on a path with a round trip of 1 ms.
struct flow {
    /// Moves `share` of the window in each round trip, for 100 of them.
    window_policy::verdict on_lane(double share, bool is_blocked = true) {
        pass(100ms, share);
        if (is_blocked) policy.saw_writer_blocked();
        return policy.on_lane(seen);
    }
    window_policy::verdict on_tcp(double share) {
        pass(policy.period_end() - seen.now, share);
        return policy.on_tcp(seen);
    }
    void pass(duration time, double share) {
        seen.now += time;
        seen.received += static_cast<std::uint64_t>(share * static_cast<double>(seen.window * (time / 1ms)));
    }

    window_policy policy;
    window_policy::facts seen{.window = 128 << 10, .round_trip = 1ms};
};

}  // namespace

TEST_CASE_METHOD(flow, "a window grows only if the writer fills it and a round trip needs much of it") {
    CHECK(on_lane(0.05) == none);
    CHECK(on_lane(0.9, false) == none);
    CHECK(on_lane(0.2) == grow);
    CHECK(window_policy::size_for(seen) == 4 << 20);
    seen.round_trip = 20us;
    CHECK(window_policy::size_for(seen) == 512 << 10);
}

TEST_CASE_METHOD(flow, "TCP keeps a stream that a window holds back only while it is faster") {
    REQUIRE(on_lane(0.9) == grow);
    CHECK(on_lane(0.2) == none);
    REQUIRE(on_lane(0.9) == try_tcp);
    CHECK(on_tcp(0.1) == none);
    SECTION("it is faster") {
        CHECK(on_tcp(2) == stay_on_tcp);
        CHECK(on_tcp(1) == stay_on_tcp);
        CHECK(on_tcp(0.5) == back_to_lane);
        CHECK(on_lane(0.9) == try_tcp);
    }
    SECTION("it is not, and gets no other trial soon") {
        CHECK(on_tcp(1) == back_to_lane);
        CHECK(on_lane(0.9) == none);
    }
}
