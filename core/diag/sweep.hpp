#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/diag/stats_format.hpp"

/// Which files in the run directory are still in use, and removing the others with no daemon.
namespace usersmc::diag {

/// Takes a lock that lasts until the last descriptor and mapping of this open file are gone.
bool mark_in_use(int fd) noexcept;
/// Takes no lock and never waits.
bool is_in_use(int fd) noexcept;
/// Lets the tools of every user who is admitted to the run directory read a file, whatever the umask.
void share_for_reading(int fd) noexcept;
std::uint64_t wall_seconds() noexcept;

/// Whether this release can read the records that follow `header`.
bool is_readable(const status_header& header) noexcept;

/// Removes the status files of dead processes, adding their connections to the stats, and stats that have
/// been unused for a week. Skips what this user may not remove.
void sweep() noexcept;
/// Sweeps unless a process that shares `stats` has done so within the last second.
void sweep_if_due(stats_record& stats) noexcept;

}  // namespace usersmc::diag
