#pragma once
#include "core/diag/stats_format.hpp"

namespace usersmc::diag {

/// This user's totals for a namespace, mapped for good on first use. Null while there can be no such file.
stats_record* stats_for(net_cookie net) noexcept;

void count_fallback(stats_record& stats, reason why, role side) noexcept;
/// Adds what a connection leaves behind when it ends.
void count_end(stats_record& stats, const connection_status& status) noexcept;

}  // namespace usersmc::diag
