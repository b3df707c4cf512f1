#include <catch2/catch.hpp>

#include "tests/unit/stream/lane_world.hpp"

using namespace usersmc::testing;

namespace {

/// Runs `seed` once for each step of the writer's, killing it there.
template <class Visit>
void with_kill_at_every_step(std::uint32_t seed, sabotage broken, Visit visit) {
    const std::size_t steps = simulate_lane(seed, SIZE_MAX, broken).writer_steps;
    for (std::size_t step = 0; step < steps; ++step) visit(step, simulate_lane(seed, step, broken));
}

}  // namespace

TEST_CASE("a lane delivers the stream through take-backs and forks at any step") {
    lane_run total;
    for (std::uint32_t seed = 0; seed < 3000; ++seed) {
        const lane_run run = simulate_lane(seed);
        if (!run.fault.empty()) FAIL("seed " << seed << ": " << run.fault);
        total.lanes_opened += run.lanes_opened;
        total.opened_on_readers_word += run.opened_on_readers_word;
        total.bytes_taken_back += run.bytes_taken_back;
        total.bytes_on_lane += run.bytes_on_lane;
        total.forks += run.forks;
        total.bytes_inherited += run.bytes_inherited;
    }
    CHECK(total.lanes_opened > 3000);
    CHECK(total.opened_on_readers_word > 100);
    CHECK(total.bytes_on_lane > 300'000);
    CHECK(total.bytes_taken_back > 100'000);
    CHECK(total.forks > 1000);
    CHECK(total.bytes_inherited > 1000);
}

TEST_CASE("a writer killed at any step loses no byte of a send that returned") {
    std::size_t in_take_back = 0;
    for (std::uint32_t seed = 0; seed < 200; ++seed) {
        with_kill_at_every_step(seed, sabotage::none, [&](std::size_t step, const lane_run& run) {
            if (!run.fault.empty()) FAIL("seed " << seed << ", killed at " << step << ": " << run.fault);
            in_take_back += run.kills_in_take_back;
        });
    }
    CHECK(in_take_back > 100);
}

TEST_CASE("the model notices a freeze that does not take hold") {
    int caught = 0;
    for (std::uint32_t seed = 0; seed < 1000; ++seed) {
        caught +=
            simulate_lane(seed, SIZE_MAX, sabotage::freeze_is_lost).fault.starts_with("a wrong byte") ? 1 : 0;
    }
    CHECK(caught > 0);
}

TEST_CASE("the model notices a killed writer whose socket ends cleanly") {
    int caught = 0;
    for (std::uint32_t seed = 0; seed < 60 && caught == 0; ++seed) {
        with_kill_at_every_step(seed, sabotage::linger_is_lost,
                                [&](std::size_t /*step*/, const lane_run& run) {
                                    caught += run.fault.starts_with("the stream ends short") ? 1 : 0;
                                });
    }
    CHECK(caught > 0);
}
