#pragma once
#include <array>
#include <string>

#include "tests/simulation/machine/image.hpp"

namespace usersmc::simulation {

struct result {
    /// Empty if the seed passed.
    std::string failure;
    std::uint64_t received = 0;
    /// Of those, the bytes that never came out of a TCP socket.
    std::uint64_t on_lanes = 0;
    std::uint64_t turns = 0;
};

/// `engines` are the client's and the server's, or null for plain TCP. `barred` is as for `plan`.
result play(std::uint64_t seed, const std::array<image*, 2>& engines, unsigned barred);

}  // namespace usersmc::simulation
