#pragma once
#include "netns/pnet_table.hpp"

/// The rules for what goes into a PNET table.
namespace usersmc::config {

using netns::pnet_entry;
using netns::pnet_table;

/// An id as the table holds it: trimmed, in upper case. Empty unless it has 1 to 16 letters or digits.
std::string canonical_pnet_id(std::string_view text);
/// What to say when that is empty.
std::string pnet_id_problem(std::string_view text);
/// Returns what is wrong with the entry, having changed nothing; or an empty string.
[[nodiscard]] std::string add_pnet_entry(pnet_table& table, pnet_entry entry);

/// With `\xNN` for every byte that a terminal or the table's parser would not take as it is.
std::string escaped(std::string_view name);
std::string escaped_byte(char letter);

}  // namespace usersmc::config
