#pragma once
#include <cstdint>
#include <string>

namespace usersmc::testing {

/// What may go wrong in a run, beyond delay and take-back.
struct hazards {
    bool link_loss = false;
    /// Sockets are handed to plain readers.
    bool escapes = false;
    /// The step at which the client is killed, or 0.
    unsigned kill_at = 0;
};

/// What the runs have been through, so that a test can tell that they were worth making.
struct coverage {
    std::uint64_t lane_bytes = 0;
    std::uint64_t grown_bytes = 0;
    std::uint64_t take_backs = 0;
    std::uint64_t tails = 0;
    std::uint64_t links_lost = 0;
    std::uint64_t escapes = 0;
    std::uint64_t resets = 0;
    std::uint64_t clean_ends = 0;
};

/// Runs a few connections between two processes, on a fake device and fake TCP, with every step chosen from
/// `seed`. Returns how the result differs from a byte stream's, or nothing.
std::string simulate(std::uint32_t seed, const hazards& allowed, coverage& seen);

}  // namespace usersmc::testing
