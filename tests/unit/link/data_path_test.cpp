#include <catch2/catch.hpp>

#include "tests/unit/link/rig.hpp"

using namespace usersmc;
using namespace usersmc::testing;

namespace {

struct wake_counter final : link::connection_observer {
    void wake() noexcept override { ++wakes; }
    void take_note() noexcept override {}
    int wakes = 0;
};

struct connected {
    rig ends{wire::version::v2, 1, 1, link::queue_pair::most_depth};
    rmb_elements both = ends.connect();
    link::smc_connection& server = both.server->line;
    link::smc_connection& client = both.client->line;

    void tell_server(cdc::message message) {
        message.alert_token = server.token();
        std::array<std::byte, cdc::size> bytes{};
        cdc::encode(message, bytes);
        ends.server.pair(0).inject(bytes);
        ends.settle();
    }
};

}  // namespace

TEST_CASE_METHOD(connected, "a small message takes one work request, and few complete") {
    const std::size_t completions_before = ends.network.completions;
    for (std::uint64_t total = 64; total <= 64000; total += 64) {
        const std::size_t last = (total - 1) % client.send_ring().size();
        client.send_ring()[last] = static_cast<std::byte>(total / 64 | 1);
        client.tell({.produced = total, .consumed = total - 64});
        ends.settle();
        REQUIRE(server.receive_ring()[last] == client.send_ring()[last]);
        REQUIRE(server.news().produced == total);
        server.tell({.produced = total, .consumed = total});
        ends.settle();
    }
    CHECK(client.counts().work_requests == 1000);
    CHECK(client.counts().doorbells == 1000);
    CHECK(ends.network.completions - completions_before <= 2000 / 16 + 2);
}

TEST_CASE("a kernel peer gets the RFC's write and message, and no more of them than it has receives") {
    rig ends{wire::version::v2, 1, 1, link::queue_pair::most_depth};
    ends.terms.peer_is_kernel = true;
    link::smc_connection& client = ends.connect().client->line;
    client.tell({.produced = 64});
    CHECK(client.counts().work_requests == 2);
    for (int count = 0; count < 100; ++count) client.tell({.produced = 64, .urgent_pending = count % 2 == 0});
    CHECK(client.counts().doorbells == 40);
    ends.settle();
    CHECK(client.counts().doorbells > 40);
}

TEST_CASE_METHOD(connected, "a connection does not wait for the group's lock, whose holder sends for it") {
    {
        const auto held = ends.client.group->demux().lock();
        client.tell({.produced = 10});
        client.request_consumer_cursor();
        client.arm(link::receivable);
        CHECK(client.recent_news().produced == 0);
        CHECK_FALSE(ends.network.run());
    }
    CHECK(ends.network.run());
    CHECK(server.fresh_news().produced == 10);
}

TEST_CASE_METHOD(connected, "small writes gather behind one in flight, and leave when it completes") {
    for (std::uint64_t total = 10; total <= 1000; total += 10) client.tell({.produced = total});
    CHECK(client.counts().doorbells == 3);
    ends.settle();
    CHECK(server.news().produced == 1000);
    CHECK(client.counts().doorbells == 4);
}

TEST_CASE("bytes beyond the peer's element wait for it to be read, and the close waits for them") {
    rig ends{wire::version::v2, 1, 1};
    ends.client.budget.send_size = 64 << 10;
    const rmb_elements both = ends.connect();
    both.client->line.tell({.produced = 20000, .closed = true});
    ends.settle();
    const peer_news full = both.server->line.news();
    CHECK(full.produced == 16384);
    CHECK(full.writer_blocked);
    CHECK_FALSE(full.closed);
    both.server->line.tell({.consumed = 16384});
    ends.settle();
    CHECK(both.server->line.news().produced == 20000);
    CHECK(both.server->line.news().closed);
}

TEST_CASE_METHOD(connected, "a polling program spares the control thread its interrupts, until it sleeps") {
    wake_counter sleeper;
    server.observe(&sleeper);
    link::demultiplexer& demux = ends.server.group->demux();
    int interrupts = 0;
    std::uint64_t total = 0;
    const auto send_one = [&] {
        client.tell({.produced = ++total});
        while (ends.network.run() || ends.client.serve()) continue;
        if (!ends.server.pair(0).take_interrupt()) return;
        ++interrupts;
        demux.tend(true, false);
    };
    for (int count = 0; count < 100; ++count) {
        demux.poll();
        send_one();
    }
    CHECK(interrupts == 1);

    demux.poll();
    server.arm(link::receivable);
    demux.expect_sleep();
    CHECK(sleeper.wakes == 0);
    send_one();
    CHECK(sleeper.wakes == 1);
    server.observe(nullptr);
}

TEST_CASE_METHOD(connected, "a CDC message with a wild cursor loses its connection, and no other") {
    const rmb_elements other = ends.connect();
    cdc::message message{.sequence = 1};
    SECTION("a producer outside the ring") {
        message.producer = {0, 16384};
    }
    SECTION("a producer more than a ring ahead") {
        message.producer = {1, 1};
    }
    SECTION("a consumer ahead of what was sent") {
        message.consumer = {0, 1};
    }
    SECTION("a failover validation for a message that never came") {
        message.failover_validation = true;
    }
    tell_server(message);
    CHECK(server.news().lost);
    CHECK(ends.server.has_logged("a bad CDC message"));
    CHECK_FALSE(other.server->line.news().lost);
}

TEST_CASE_METHOD(connected,
                 "a producer cursor may step back after a failover, as Linux's does, and only then") {
    const bool failed_over = GENERATE(true, false);
    tell_server({.sequence = 1, .producer = {0, 100}});
    tell_server({.sequence = 2, .producer = {0, 300}});
    if (failed_over) tell_server({.sequence = 1, .failover_validation = true});
    tell_server({.sequence = 3, .producer = {0, 100}});
    CHECK(server.news().lost == !failed_over);
    CHECK(server.news().produced == 300);
    tell_server({.sequence = 4, .producer = {0, 400}});
    CHECK(server.news().produced == (failed_over ? 400 : 300));
}

TEST_CASE_METHOD(connected, "a connection that is lost on a working link can still tell its peer to abort") {
    server.tell({.produced = 10});
    ends.settle();
    tell_server({.sequence = 1, .producer = {1, 1}});
    server.tell({.produced = 20});
    ends.settle();
    CHECK(client.news().produced == 10);
    CHECK_FALSE(client.news().aborted);
    server.tell({.produced = 20, .aborted = true});
    ends.settle();
    CHECK(client.news().produced == 10);
    CHECK(client.news().aborted);
}
