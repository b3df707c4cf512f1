#pragma once
#include "base/sys.hpp"

/// A vfork child runs on its parent's memory but has its own descriptors, so it must not change our tables.
namespace usersmc::vfork_child {

/// Set once this thread has called vfork; its child inherits the value and has another id.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local int parent_pid = 0;

inline void expect() noexcept {
    if (parent_pid == 0) parent_pid = sys::getpid();
}

inline bool is_running() noexcept {
    return parent_pid != 0 && parent_pid != sys::getpid();
}

}  // namespace usersmc::vfork_child
