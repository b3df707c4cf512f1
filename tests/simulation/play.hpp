#pragma once
#include <array>
#include <string>

#include "tests/simulation/machine/image.hpp"
#include "tests/simulation/programs/plan.hpp"

namespace usersmc::simulation {

struct result {
    /// Empty if the seed passed.
    std::string failure;
    std::uint64_t received = 0;
    /// Of those, the bytes that never came out of a TCP socket.
    std::uint64_t on_lanes = 0;
    std::uint64_t turns = 0;
};

/// `engines` are the client's and the server's, or null for plain TCP. `seed` fixes the schedule.
result play(const plan& script, std::uint64_t seed, const std::array<image*, 2>& engines);

}  // namespace usersmc::simulation
