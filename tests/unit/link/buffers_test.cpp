#include <catch2/catch.hpp>

#include "core/transport/smcr/verbs/limits.hpp"
#include "tests/unit/link/rig.hpp"

using namespace usersmc;
using namespace usersmc::testing;
using Catch::Contains;

TEST_CASE("each of a device's limits is met exactly, and missed by one") {
    using verbs::device_limits;
    const device_limits least{
        .work_requests = 16, .completions = 32, .segments = 1, .region_size = 16384, .message_size = 16384};
    CHECK(verbs::objection_to(least) == "");
    const auto [field, word] = GENERATE(table<std::uint64_t device_limits::*, std::string>({
        {&device_limits::work_requests, "work requests"},
        {&device_limits::completions, "completions"},
        {&device_limits::segments, "segments"},
        {&device_limits::region_size, "region"},
        {&device_limits::message_size, "message"},
    }));
    device_limits less = least;
    --(less.*field);
    CHECK_THAT(verbs::objection_to(less), Contains(word));
}

TEST_CASE("queues and rings stay within the device's limits") {
    const std::uint64_t requests = GENERATE(16, 17, 128, 129, 256, 257, 1 << 20);
    const std::uint64_t completions = GENERATE(32, 33, 383, 384, 1 << 20);
    const std::uint64_t segments = GENERATE(1, 2, 30);
    const verbs::link_shape shape = verbs::shape_for({requests, completions, segments});
    CHECK(shape.receive_segments <= segments);
    CHECK(shape.receives <= (segments == 1 ? shape.most_whole_receives : shape.most_receives));
    CHECK(std::max(shape.sends, shape.receives) <= requests);
    CHECK(shape.sends + shape.receives <= completions);
    CHECK(std::min(shape.sends, shape.receives) >= link::queue_pair::least_depth);
    CHECK(shape.sends <= link::queue_pair::most_depth);
}

TEST_CASE("a ring may be as large as the device allows, and no larger") {
    CHECK(verbs::objection_to_ring({.region_size = 65536, .message_size = 65536}, 65536) == "");
    CHECK(verbs::objection_to_ring({.region_size = 65536, .message_size = 1 << 20}, 65537) != "");
    CHECK(verbs::objection_to_ring({.region_size = 1 << 20, .message_size = 65536}, 65537) != "");

    rig ends{wire::version::v2, 1, 1};
    ends.server.budget.receive_size = 1 << 20;
    ends.network.largest_region = GENERATE(65536, 65535);
    CHECK(ends.connect().server->line.receive_ring().size() == std::bit_floor(ends.network.largest_region));
}

TEST_CASE("a connection that gets no rings is told why") {
    rig ends{wire::version::v2, 1, 1};
    ends.connect();
    diag::reason expected = diag::reason::register_buffer_error;
    SECTION("registration fails") {
        ends.network.largest_region = 16383;
    }
    SECTION("SMC_MEMORY is used up") {
        ends.server.budget.cap = 2 * ends.server.budget.mapped - 1;
        expected = diag::reason::memory_cap;
    }
    const link::memory_budget before = ends.server.budget;
    link::refusal why_not;
    CHECK(ends.server.group->take_element(std::nullopt, why_not) == nullptr);
    CHECK(why_not.why == expected);
    CHECK(ends.server.budget.mapped == before.mapped);
    CHECK(ends.server.budget.pinned == before.pinned);
}

TEST_CASE("rings shrink so that a hundred connections fit in the usual memlock limit") {
    rig ends{wire::version::v2, 1, 1};
    ends.server.budget = {.send_size = 128 << 10, .receive_size = 128 << 10, .pin_limit = 8 << 20};
    CHECK(ends.connect().server->line.receive_ring().size() == 128 << 10);
    for (int count = 1; count < 100; ++count) ends.connect();
    CHECK(ends.server.budget.pinned < ends.server.budget.pin_limit - (512 << 10));
}

TEST_CASE("rings are used again only once the peer has left them") {
    rig ends{wire::version::v2, 1, 1};
    const rmb_elements first = ends.connect();
    const std::byte* ring = first.server->line.receive_ring().data();
    ends.server.group->release(*first.server, ends.network.now);
    ends.settle();
    CHECK(first.client->line.news().closed);
    CHECK(ends.connect().server->line.receive_ring().data() != ring);

    SECTION("it leaves") {
        ends.client.group->release(*first.client, ends.network.now);
        ends.settle();
        std::vector<std::vector<std::byte>> sent;
        ends.network.tap = &sent;
        CHECK(ends.connect().server->line.receive_ring().data() == ring);
        CHECK(sent.empty());
    }
    SECTION("it never does, so the key is taken from it") {
        ends.wait(61s);
        CHECK(ends.server.group->rings().pairs().size() == 1);
    }
}
