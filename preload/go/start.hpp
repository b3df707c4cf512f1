#pragma once
#include <string_view>

#include "preload/routes/loaded_object.hpp"

/// Both are for the library's start, inside an entry.
namespace usersmc::go {

/// If `running` is the host program, has it load the real one.
void serve_as_host(const loaded_object& running) noexcept;

/// Returns why a dynamic Go program cannot have lanes, or nothing.
std::string_view take_over(const loaded_object& running) noexcept;

}  // namespace usersmc::go
