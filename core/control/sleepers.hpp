#pragma once
#include <atomic>

/// The program's threads that are asleep in a wait for a lane. A fabric that leaves its completions to
/// polling threads must take interrupts while there are any.
namespace usersmc::sleepers {

// A sleeper counts itself and then reads `watched`; a fabric sets `watched` before it first reads the count.
// A count that is too high, as in a forked child, costs only interrupts.
inline constinit std::atomic<unsigned> count{0};
/// Some fabric needs a thorough fabric::poll from each thread that is about to sleep.
inline constinit std::atomic<bool> watched{false};

class presence {
public:
    presence() noexcept { ++count; }
    ~presence() { --count; }
    presence(const presence&) = delete;
    presence& operator=(const presence&) = delete;
};

}  // namespace usersmc::sleepers
