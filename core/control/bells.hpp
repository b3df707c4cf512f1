#pragma once
#include <cstdint>
#include <optional>

#include "base/hidden_fd.hpp"

namespace usersmc {

/// Names a waiter that a fabric may be able to wake directly, without the control thread.
using bell_id = std::uint32_t;
/// The waiter sleeps on wait_hints::futex.
inline constexpr bell_id futex_bell = 0;
/// The control thread, which passes the wake on to the connection's watchers.
inline constexpr bell_id control_bell = 1;

/// The process's wake descriptors, *bells* for short: one for each thread asleep in poll and each epoll set
/// that holds a lane. They are reused, and closed only where descriptors are scarce. A bell is an epoll set
/// with an eventfd for each party that may ring it, so no peer can swallow or hold up another's ring.
namespace bells {

/// Nothing if no descriptor can be had. The lowest free bell is given, so peers need to know few.
std::optional<bell_id> acquire() noexcept;
void release(bell_id bell) noexcept;
/// Makes `control_bell` exist.
bool open_control_bell() noexcept;
/// Readable from a ring until `silence`. Negative for a bell that does not exist.
int descriptor(bell_id bell) noexcept;
/// It stays in the bell for as long as the peer keeps its copy. Empty on failure.
hidden_fd ringer_for_peer(bell_id bell) noexcept;
/// One that got a ringer has gone.
void peer_left(bell_id bell) noexcept;
void ring(bell_id bell) noexcept;
void silence(bell_id bell) noexcept;
/// Rings an eventfd, ours or a peer's.
void ring_descriptor(int fd) noexcept;

}  // namespace bells
}  // namespace usersmc
