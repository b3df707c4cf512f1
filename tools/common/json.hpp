#pragma once
#include <nlohmann/json.hpp>

#include <cstdio>

namespace usersmc::tools {

using json = nlohmann::ordered_json;

/// In ASCII, so that it is safe on a terminal too. Bytes that are not UTF-8 become U+FFFD.
inline void print_json(const json& value) {
    std::puts(value.dump(2, ' ', true, json::error_handler_t::replace).c_str());
}

}  // namespace usersmc::tools
