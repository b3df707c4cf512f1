#pragma once
#include <array>
#include <cstdint>
#include <string>

#include "base/fixed_text.hpp"

namespace usersmc::tools {

/// Eight groups of four hexadecimal digits, as smc-tools and sysfs print it.
inline std::string gid_text(const std::array<std::uint8_t, 16>& gid) {
    fixed_text<39> text;
    for (std::size_t i = 0; i < gid.size(); ++i) text << (i != 0 && i % 2 == 0 ? ":" : "") << hex{gid[i], 2};
    return text.c_str();
}

}  // namespace usersmc::tools
