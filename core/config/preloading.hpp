#pragma once
#include <string_view>

#include "core/config/text.hpp"

namespace usersmc::config {

inline constexpr std::string_view library_name = "libusersmc-preload.so";
inline constexpr std::string_view preload_variable = "LD_PRELOAD=";

/// The library's own file, or null. Set before the program starts.
inline constinit const char* library_path = nullptr;

/// The library's entry in the LD_PRELOAD that the loader would take from `environment`, or nothing.
inline std::string_view preloaded_library(char* const* environment) noexcept {
    std::string_view entries;
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        const std::string_view each = *environment;
        if (each.starts_with(preload_variable)) entries = each.substr(preload_variable.size());
    }
    while (!entries.empty()) {
        if (const std::string_view entry = take_until(entries, ": "); entry.ends_with(library_name))
            return entry;
    }
    return {};
}

}  // namespace usersmc::config
