#pragma once
#include <string_view>

#include "base/fixed_text.hpp"
#include "core/config/settings.hpp"

/// Where the two ends of a connection find each other, and where the tools find both.
///
/// Files live in a 1777 directory inside SMC_RUNDIR or the private default, so the outer one decides who is
/// admitted, and a process that holds the inner one open keeps it across setuid and chroot.
namespace usersmc::config::run_directory {

inline constexpr std::string_view default_prefix = "/dev/shm/usersmc-";
inline constexpr const char* inner_name = "run";

/// The inner directory, created and opened on the first call; or a negative errno, after which a later call
/// tries again. The number can move, so use it under a descriptor_guard.
int fd() noexcept;
/// Why fd() last failed, naming the path.
fixed_text<255> problem() noexcept;
/// The outer directory. Touches nothing.
path_text path() noexcept;

}  // namespace usersmc::config::run_directory
