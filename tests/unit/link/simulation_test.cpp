#include "tests/unit/link/simulation.hpp"

#include <catch2/catch.hpp>
#include <cstdlib>

using namespace usersmc::testing;

namespace {

/// SIMULATION_SEEDS asks for a longer run.
std::uint32_t seed_count() {
    const char* wanted = std::getenv("SIMULATION_SEEDS");
    return wanted != nullptr ? static_cast<std::uint32_t>(std::stoul(wanted)) : 300;
}

coverage run_seeds(const hazards& allowed) {
    coverage seen;
    for (std::uint32_t seed = 1; seed <= seed_count(); ++seed) REQUIRE(simulate(seed, allowed, seen) == "");
    CHECK(seen.lane_bytes > 1'000'000);
    CHECK(seen.take_backs > seed_count());
    CHECK(seen.grown_bytes > 100'000);
    CHECK(seen.tails > seed_count());
    return seen;
}

}  // namespace

TEST_CASE("lanes that open and close at any moment carry the stream whole") {
    CHECK(run_seeds({}).resets == 0);
}

TEST_CASE("losing links, the last one too, loses and repeats nothing") {
    const coverage seen = run_seeds({.link_loss = true});
    CHECK(seen.links_lost > 100);
    CHECK(seen.resets == 0);
}

TEST_CASE("a plain reader gets the rest of the stream or a reset, and never a marker") {
    const coverage seen = run_seeds({.link_loss = true, .escapes = true});
    CHECK(seen.escapes > 100);
    CHECK(seen.clean_ends > 10 * seen.resets);
}

TEST_CASE("a writer killed at any step gives the whole stream or a reset") {
    coverage seen;
    for (std::uint32_t seed = 1; seed <= std::max(1U, seed_count() / 150); ++seed) {
        for (unsigned step = 1; step <= 400; ++step) {
            INFO("killed at step " << step);
            REQUIRE(simulate(seed, {.link_loss = seed % 2 == 0, .kill_at = step}, seen) == "");
        }
    }
    CHECK(seen.resets > 0);
    CHECK(seen.clean_ends > 0);
    CHECK(seen.lane_bytes > 0);
}
