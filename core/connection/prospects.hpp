#pragma once
#include "core/connection/connection.hpp"

/// Whether a connection can have lanes, or give them up. Each needs it locked.
namespace usersmc::prospects {

void postpone_upgrade_check(connection& ours) noexcept;
/// Looks whether other holders have gone, and records it when a busy connection is kept off its lanes.
bool recount_holders(connection& ours) noexcept;
/// See upgrade_policy.
void count_blind_watcher(connection& ours, int change) noexcept;
/// Whether a first send that waits may yet get a lane.
bool hopes_for_lane(connection& ours) noexcept;
/// Why it has none yet.
diag::reason hindrance(connection& ours) noexcept;
/// It is, or may be about to be, on a lane that cannot go back to TCP.
bool has_no_way_back(connection& ours) noexcept;
/// Whether it is at some stage of what the TCP option begins, short of lanes between usersmc ends.
bool is_in_band(const connection& ours) noexcept;

}  // namespace usersmc::prospects
