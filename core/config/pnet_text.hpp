#pragma once
#include <functional>

#include "core/config/pnet_entry.hpp"

/// The PNET table as text: the rows of `smc_pnet --show`, its files, and the copy in the run directory.
namespace usersmc::config {

struct pnet_reading {
    /// Empty if there is a problem.
    pnet_table table;
    /// Names the line and the valid forms; empty if all is well.
    std::string problem;
};

/// Whether there is an interface of this name now.
using interface_test = std::function<bool(std::string_view)>;

/// Rows of `ID INTERFACE [DEVICE [PORT]]`, as people type and save them. smc_pnet(8) has the details.
/// `exists` helps to tell an entry from a title.
pnet_reading parse_pnet_table(std::string_view text, const interface_test& exists = {});
/// A heading with the format's version, then a row for each entry.
std::string to_text(const pnet_table& table);
/// `NET1 eth0 n/a 255` or `NET1 n/a rxe0 1`, as in smc-tools.
std::string to_row(const pnet_entry& entry);

}  // namespace usersmc::config
