#pragma once
#include "base/sys.hpp"
#include "core/engine/thread_context.hpp"

/// A vfork child runs on its parent's memory but has its own descriptors, so it must not change our tables.
namespace usersmc::vfork_child {

inline void expect() noexcept {
    if (own_thread.vfork_parent == 0) own_thread.vfork_parent = sys::getpid();
}

inline bool is_running() noexcept {
    return own_thread.vfork_parent != 0 && own_thread.vfork_parent != sys::getpid();
}

}  // namespace usersmc::vfork_child
