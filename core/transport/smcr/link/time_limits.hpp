#pragma once
#include "base/clock.hpp"

/// The time limits of LLC, close to Linux's.
namespace usersmc::link::time_limit {

inline constexpr duration reply = 4s;
inline constexpr duration first_add_link = 2s;
inline constexpr duration silence = 30s;
inline constexpr duration empty_group = 600s;
inline constexpr duration spare_rings = 10s;
/// For the peer's word that it has left a connection that we have.
inline constexpr duration peer_close = 60s;
/// After a failover Linux sends again from an earlier cursor. If it hears before then that we have read on
/// into the ring's next lap, it writes past the ring's end, which breaks the link that was left.
inline constexpr duration kernel_failover = 300ms;

}  // namespace usersmc::link::time_limit
