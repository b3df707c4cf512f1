#pragma once
#include <string>
#include <string_view>
#include "core/config/preloading.hpp"
#include "core/executable/hosting.hpp"

namespace usersmc::tools {

using config::library_name;

/// The directory of the running command.
std::string own_directory();
/// The absolute path of the preload library that belongs to this command, or nothing.
std::string find_library();

}  // namespace usersmc::tools
