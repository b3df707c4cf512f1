#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/clock.hpp"
#include "core/config/files.hpp"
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

/// Counts move from a status file to the stats under this lock, so that its holder sees each of them once. It
/// waits only briefly, since another holder may be stopped.
class counting_lock {
public:
    enum class purpose { read, move };
    counting_lock(int directory, const char* name, purpose wanted, duration longest_wait) noexcept;
    explicit operator bool() const noexcept { return is_held_; }

private:
    config::brief_file directory_;
    bool is_held_ = false;
};

/// Removes the status files of dead processes, adding their counts and connections to the stats, and stats
/// that have been unused for a week. Skips what this user may not remove.
void sweep(duration longest_wait = {}) noexcept;
/// Sweeps unless a process that shares this namespace's stats has done so within the last second.
void sweep_if_due(net_cookie net) noexcept;
/// Sweeps the status file of this process, which is about to end.
void sweep_own(const char* name, int fd, const status_header& header) noexcept;

}  // namespace usersmc::diag
