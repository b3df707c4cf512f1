#pragma once
#include <string>
#include <string_view>

#include "core/diag/escape.hpp"

namespace usersmc::tools {

/// Somebody else's text, made safe for one line of a terminal.
inline std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) result += diag::take_escaped(text).view();
    return result;
}

}  // namespace usersmc::tools
