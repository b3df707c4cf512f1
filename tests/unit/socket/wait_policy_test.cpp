#include "core/socket/wait_policy.hpp"

#include <catch2/catch.hpp>

using namespace usersmc;

namespace {

struct waiter {
    wait_policy policy;
    instant now = instant{} + 1h;

    void waits(duration time, int count = 1, bool by_lane = true) {
        for (int i = 0; i < count; ++i) {
            policy.finished(now, now + time, by_lane);
            now += time;
        }
    }
    [[nodiscard]] duration spin() const { return policy.choose(now, false).spin; }
};

}  // namespace

TEST_CASE("a thread spins only after short waits, and stops after long ones") {
    waiter thread;
    CHECK(thread.spin() == 0us);
    thread.waits(10us, 2);
    CHECK(thread.spin() == 50us);
    thread.waits(10us, 100);
    thread.waits(1ms, 3);
    CHECK(thread.spin() == 0us);
}

TEST_CASE("waits that the kernel ends do not make a thread spin") {
    waiter thread;
    thread.waits(10us, 10, false);
    CHECK(thread.spin() == 0us);
}

TEST_CASE("two sleeping ends that answer promptly get back to spinning, but a trickle does not") {
    waiter thread;
    const duration pause = GENERATE(as<duration>{}, 5us, 1ms);
    for (int i = 0; i < 4; ++i) {
        thread.now += pause;
        thread.policy.woke_peer();
        thread.waits(120us);
    }
    thread.now += pause;
    thread.policy.woke_peer();
    CHECK(thread.spin() == (pause == 5us ? 200us : 0us));
}

TEST_CASE("on the peer's CPU a thread yields instead, unless a yield has proved slow") {
    waiter thread;
    thread.waits(10us, 2);
    CHECK(thread.policy.choose(thread.now, true).yield);
    CHECK(thread.policy.choose(thread.now, true).spin == 0us);
    thread.policy.yielded(thread.now, thread.now + 3ms);
    CHECK_FALSE(thread.policy.choose(thread.now + 300ms, true).yield);
    CHECK(thread.policy.choose(thread.now + 303ms, true).yield);
}

TEST_CASE(
    "a server that wakes its client every 100 us seldom spins, but still finds out when the pace rises") {
    waiter thread;
    const auto spins_among = [&](int waits) {
        int spins = 0;
        for (int i = 0; i < waits; ++i) {
            thread.policy.woke_peer();
            spins += thread.spin() > 0us ? 1 : 0;
            thread.waits(100us);
        }
        return spins;
    };
    CHECK(spins_among(10'000) < 200);
    CHECK(spins_among(600) > 0);
}
