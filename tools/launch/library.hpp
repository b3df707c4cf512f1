#pragma once
#include <string>
#include <string_view>

namespace usersmc::tools {

inline constexpr std::string_view library_name = "libusersmc-preload.so";

/// The directory of the running command.
std::string own_directory();
/// The absolute path of the preload library that belongs to this command, or nothing.
std::string find_library();

}  // namespace usersmc::tools
