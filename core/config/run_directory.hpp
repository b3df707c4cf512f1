#pragma once
#include <sys/types.h>

#include <string_view>

#include "base/fixed_text.hpp"
#include "core/config/settings.hpp"

/// Where the two ends of a connection find each other, and where the tools find both.
///
/// Files live in a 1777 directory inside SMC_RUNDIR or the private default, so the outer one decides who is
/// admitted, and a process that holds the inner one open keeps it across setuid.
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

/// If the open directory has been removed, puts the one that has its path now under the same number. Only the
/// default is made again, since another's mode and group are the operator's. Returns whether it is usable.
bool follow_removal() noexcept;

/// Who besides its owner is admitted to the open directory, as far as its mode tells.
struct audience {
    /// S_IRGRP for `group`, that and S_IROTH for everybody, or 0.
    mode_t permissions = 0;
    gid_t group = 0;
};
audience readers() noexcept;

/// The process has a new root, which ".." from the open directory may lead out of. Trades the descriptor for
/// one from which it does not: by the same path, or as a mount of its own. False if there is none to be had;
/// the caller then makes its last use of the directory and gives it up. Hold the guard from before the
/// change.
bool follow_new_root() noexcept;
/// Closes the directory for good. `why` becomes the problem.
void give_up(std::string_view why) noexcept;
bool is_given_up() noexcept;
/// After follow_new_root has failed; also for a child that was forked meanwhile.
void give_up_if_outside() noexcept;
/// As fd(), but opens nothing.
int fd_if_open() noexcept;

}  // namespace usersmc::config::run_directory
