#pragma once
#include <functional>
#include <map>

#include "core/config/pnet_store.hpp"
#include "tools/common/scope.hpp"

/// PNET tables in the run directory and in the user's files. Every failure is thrown.
namespace usersmc::tools {

using netns::pnet_table;

pnet_table stored_table(net_cookie net);
std::map<net_cookie, pnet_table> stored_tables(const scope& where);
/// Stores what `make` returns. No other smc_pnet changes a table meanwhile.
void replace_table(net_cookie net, const std::function<pnet_table()>& make);

/// For these two, `-` is standard input or output.
pnet_table import_table(const std::string& path);
/// A failure leaves an existing file as it was.
void export_table(const pnet_table& table, const std::string& path);

}  // namespace usersmc::tools
