#pragma once
#include "base/clock.hpp"
#include "core/diag/stats_format.hpp"

/// What this process counts for each namespace. It is in the status records, so it outlives the process, and
/// a sweep then moves it to the stats file. Nothing is counted while there can be no status file.
namespace usersmc::diag::tally {

/// Sets a namespace's records aside now. Later calls for it make no system call.
void prepare(net_cookie net) noexcept;
void add(net_cookie net, const totals& more) noexcept;
void add_connection(net_cookie net, role side) noexcept;
/// Adds what a connection leaves behind when it ends.
void add_end(const connection_status& status, bool counts_outcome) noexcept;
void add_waiting(net_cookie net, mode fabric, duration spun, bool has_slept) noexcept;
/// In a forked child.
void forget_all() noexcept;

}  // namespace usersmc::diag::tally
