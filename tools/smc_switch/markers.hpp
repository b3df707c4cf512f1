#pragma once
#include <string_view>

#include "base/address.hpp"

/// The setting for processes that start later; see core/diag/off_switch.hpp.
namespace usersmc::tools::markers {

/// The caller's own; root's is put in every run directory that it can see. Throws on failure.
void place(net_cookie net);
/// The caller's own; for root, everybody's.
void remove(net_cookie net);
/// Whether one holds for the caller's next process.
bool hold(net_cookie net);

}  // namespace usersmc::tools::markers
