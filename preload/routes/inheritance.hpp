#pragma once
#include "base/clock.hpp"

/// What /proc tells of descriptors that have passed through an exec. Without it they stay on TCP.
namespace usersmc::inheritance {

/// At the start of a program: goes on with the connections that have been left to it.
void take_up() noexcept;

/// See `lookout`.
bool is_set_held_elsewhere(int fd, duration made_at) noexcept;

}  // namespace usersmc::inheritance
