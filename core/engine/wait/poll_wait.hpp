#pragma once
#include <poll.h>

#include <csignal>
#include <span>

#include "core/engine/table/socket_entry.hpp"

namespace usersmc {

/// poll() over descriptors of which some are connections with lanes. Call it inside an entry. Returns the
/// count or a negative errno. A `deadline` of instant{} does not wait.
long poll_with_lanes(std::span<pollfd> fds, instant deadline, const sigset_t* mask);

/// Waits until one connection, which is unlocked, is ready for `wanted`; see connection::look for `at_least`.
/// Returns 1, 0 at the deadline, or a negative errno.
long wait_for(socket_entry& ours, unsigned wanted, std::size_t at_least, instant deadline);

}  // namespace usersmc
