#pragma once
#include <sched.h>

#include <cstdint>

#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/vfork.hpp"

namespace usersmc::forking {

/// Gets ready for a clone with `flags`. Returns whether it is a fork, which the caller must then bracket.
inline bool expect_clone(std::uint64_t flags) {
    if (!called_by_program() || (flags & CLONE_THREAD) != 0) return false;
    const std::uint64_t shared = flags & (CLONE_VM | CLONE_FILES | CLONE_VFORK);
    if ((shared & (CLONE_VM | CLONE_FILES)) == 0) return true;
    vfork_child::expect();
    // Two processes that run at once on half of each other's state cannot be followed.
    if (shared != (CLONE_VM | CLONE_VFORK)) {
        inside([] { escape::everything(diag::reason::forked, "a clone shares memory or descriptors"); });
    }
    return false;
}

}  // namespace usersmc::forking
