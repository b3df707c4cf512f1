#pragma once
#include "core/control/process_state.hpp"

/// The program's threads that are asleep in a wait for a lane. A fabric that leaves its completions to
/// polling threads must take interrupts while there are any.
namespace usersmc::sleepers {

inline constinit std::atomic<unsigned>& count = this_process->sleepers.count;
/// Some fabric needs a thorough fabric::poll from each thread that is about to sleep.
inline constinit std::atomic<bool>& watched = this_process->sleepers.is_watched;

class presence {
public:
    presence() noexcept { ++count; }
    ~presence() { --count; }
    presence(const presence&) = delete;
    presence& operator=(const presence&) = delete;
};

}  // namespace usersmc::sleepers
