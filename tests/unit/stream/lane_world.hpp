#pragma once
#include <cstdint>
#include <string>

namespace usersmc::testing {

/// What a run of the simulation may get wrong on purpose, to show that the model notices.
enum class sabotage { none, freeze_is_lost, linger_is_lost };

struct lane_run {
    /// Empty if the stream was what TCP could have delivered.
    std::string fault;
    std::size_t lanes_opened = 0;
    std::size_t opened_on_readers_word = 0;
    std::size_t bytes_taken_back = 0;
    std::size_t bytes_on_lane = 0;
    std::size_t kills_in_take_back = 0;
    std::size_t forks = 0;
    std::size_t bytes_inherited = 0;
    /// How many shared-memory and socket operations the writer made.
    std::size_t writer_steps = 0;
};

/// One direction of a connection, driven by `seed` against a byte-stream model. Before each of an end's
/// operations on shared memory or its socket, the other end and the network may act. The writer is killed
/// just before its operation number `kill_at`, if it gets that far.
lane_run simulate_lane(std::uint32_t seed, std::size_t kill_at = SIZE_MAX, sabotage broken = sabotage::none);

}  // namespace usersmc::testing
