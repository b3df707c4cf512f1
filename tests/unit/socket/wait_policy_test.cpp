#include "core/socket/wait_policy.hpp"

#include <catch2/catch.hpp>
#include <random>

using namespace usersmc;

namespace {

constexpr peer_hint same_cpu{.shares_cpu = true};

struct waiter {
    wait_policy policy;
    instant now = instant{} + 1h;
    duration spun{};

    /// Waits for what comes at `arrival`, and returns whether it had to be woken for it.
    bool waits_until(instant arrival, peer_hint peer, duration wake_latency = {}, bool by_lane = true) {
        const wait_policy::plan plan = policy.choose(now, peer);
        const bool sleeps = arrival > now + plan.spin;
        const instant end = sleeps ? arrival + wake_latency : arrival;
        spun += std::min(arrival - now, plan.spin);
        policy.finished(plan, now, end, by_lane);
        now = end;
        return sleeps;
    }
    void waits(duration time, int count = 1, bool by_lane = true) {
        for (int i = 0; i < count; ++i) waits_until(now + time, {}, {}, by_lane);
    }
    [[nodiscard]] duration spin() const { return policy.choose(now, {}).spin; }
};

/// Request and reply between two threads on different CPUs. Each wake-up takes half to all of the given time.
class ping_pong {
public:
    ping_pong(duration wake_call, duration wake_latency)
        : wake_call_{wake_call}, wake_latency_{wake_latency} {}

    /// Returns the number of wake-ups. The client pauses before each request.
    int run(int round_trips, duration pause = {}) {
        int wakes = 0;
        for (int i = 0; i < round_trips; ++i) {
            client_.now += pause;
            wakes += send(client_, server_);
            wakes += send(server_, client_);
        }
        return wakes;
    }
    [[nodiscard]] duration wake_call() const { return wake_call_; }
    [[nodiscard]] duration most_spun() const { return std::max(client_.spun, server_.spun); }

private:
    struct end : waiter {
        bool said_it_leads = false;
    };

    int send(end& from, end& to) {
        from.now += 1us;
        if (from.now <= to.now) return 0;
        to.said_it_leads = to.policy.leads_trial();
        if (!to.waits_until(from.now, {.leads_trial = from.said_it_leads}, about(wake_latency_))) return 0;
        const duration cost = about(wake_call_);
        from.policy.woke_peer(cost);
        from.now += cost;
        return 1;
    }
    duration about(duration most) { return most * std::uniform_int_distribution{50, 100}(random_) / 100; }

    end client_, server_;
    duration wake_call_, wake_latency_;
    std::minstd_rand random_{1};
};

ping_pong on_each_machine() {
    const int call = GENERATE(1, 30, 80, 250, 800);
    const int latency = GENERATE(5, 40, 100, 250) + GENERATE_COPY(0, call);
    UNSCOPED_INFO("a wake-up costs its caller " << call << " us and arrives after " << latency << " us");
    return {call * 1us, latency * 1us};
}

}  // namespace

TEST_CASE("a thread spins only after short waits, and stops after long ones") {
    waiter thread;
    CHECK(thread.spin() == 0us);
    thread.waits(10us, 100);
    CHECK(thread.spin() == 50us);
    thread.policy.woke_peer(2us);
    CHECK(thread.spin() == 200us);
    thread.waits(1ms, 3);
    CHECK(thread.spin() == 0us);
}

TEST_CASE("waits that the kernel ends do not make a thread spin") {
    waiter thread;
    thread.waits(10us, 10, false);
    CHECK(thread.spun == 0us);
    CHECK(thread.spin() == 0us);
}

TEST_CASE("a thread that wakes its peer after a pause sleeps at once") {
    waiter thread;
    thread.waits(10us, 100);
    thread.now += 1ms;
    thread.policy.woke_peer(2us);
    CHECK(thread.spin() == 0us);
}

TEST_CASE("on the peer's CPU a thread yields instead, unless a yield has proved slow") {
    waiter thread;
    thread.waits(10us, 2);
    REQUIRE(thread.policy.leads_trial());
    CHECK(thread.policy.choose(thread.now, same_cpu).yield);
    CHECK(thread.policy.choose(thread.now, same_cpu).spin == 0us);
    thread.policy.yielded(thread.now, thread.now + 3ms);
    CHECK_FALSE(thread.policy.choose(thread.now + 300ms, same_cpu).yield);
    CHECK(thread.policy.choose(thread.now + 303ms, same_cpu).yield);
}

TEST_CASE("two sleeping ends get back to spinning, at the start and after each stall") {
    ping_pong pair = on_each_machine();
    for (int stall = 0; stall < 20; ++stall) {
        REQUIRE(pair.run(3, 5ms) + pair.run(10'000) < 30);
    }
}

TEST_CASE("a trickle seldom spins, but both ends find out when the pace rises") {
    ping_pong pair = on_each_machine();
    const duration pause = GENERATE(as<duration>{}, 100us, 400us, 1ms);
    pair.run(50'000, pause);
    CHECK(pair.most_spun() < 50'000 * (2us + pair.wake_call() / 16));
    pair.run(10'000);
    CHECK(pair.run(10'000) == 0);
}

TEST_CASE("a peer that always claims to lead a trial cannot keep a thread spinning") {
    waiter thread;
    for (int i = 0; i < 10'000; ++i) thread.waits_until(thread.now + 300us, {.leads_trial = true});
    CHECK(thread.spun > 0us);
    CHECK(thread.spun < 10'000 * 1us);
}

TEST_CASE("a thread that has been denied its CPU spins only where that is cheaper than sleeping") {
    waiter thread;
    cpu_contention::usage used;
    const auto run = [&](duration running, duration denied) {
        thread.now += running + denied;
        used.running += running;
        used.preemptions += 1;
        thread.policy.contention.sample(thread.now, used);
    };
    run(2ms, 0ms);
    for (int i = 0; i < 100; ++i) run(100ms, 1ms);
    thread.waits(40us, 100);
    REQUIRE(thread.spin() == 50us);

    run(2ms, 50ms);
    thread.waits(40us, 100);
    thread.spun = {};
    thread.waits(40us, 10'000);
    CHECK(thread.spun < 10'000 * 1us);
    thread.waits(2us, 3);
    CHECK(thread.spin() == 10us);
    thread.waits(2us, 100);
    CHECK(thread.spin() == 50us);
    thread.spun = {};
    thread.waits(40us, 10'000);
    CHECK(thread.spun < 10'000 * 1us);

    // Where a wake-up is dear, longer waits are still worth a spin.
    thread.waits(17us, 100);
    CHECK(thread.spin() == 0us);
    thread.policy.woke_peer(10us);
    thread.waits(17us, 100);
    CHECK(thread.spin() == 50us);

    thread.now += 3s;
    thread.waits(40us, 100);
    CHECK(thread.spin() == 50us);
}
