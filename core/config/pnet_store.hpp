#pragma once
#include "base/address.hpp"
#include "core/config/pnet_text.hpp"

/// Each namespace's PNET table is one file in the run directory, which `directory` is a descriptor of.
namespace usersmc::config {

/// A namespace with no file has an empty table. Never blocks; allocates.
pnet_reading load_pnet_table(net_cookie net);
pnet_reading load_pnet_table(int directory, net_cookie net);
/// Readers see the old table or the new one. Returns 0 or a negative errno. Writers must take turns.
int save_pnet_table(int directory, net_cookie net, const pnet_table& table);
/// The namespace whose table a file holds, or 0 if it is something else.
net_cookie pnet_file_namespace(std::string_view file_name) noexcept;

}  // namespace usersmc::config
