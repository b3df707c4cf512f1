#pragma once
#include <string_view>

#include "base/fixed_text.hpp"

namespace usersmc::diag {

/// Removes one character from `text`, which is not empty, and returns it as it may stand in a JSON string,
/// a quoted logfmt value or a terminal. Bytes that are not UTF-8 become U+FFFD.
fixed_text<7> take_escaped(std::string_view& text) noexcept;

}  // namespace usersmc::diag
