#pragma once
#include <mutex>

#include "core/engine/table/socket_entry.hpp"

namespace usersmc {

/// Waits for as long as stream::settle asks, with the connection unlocked while it sleeps. All the
/// connections of one call share the time at which it `began`, so a stopped peer delays it only once.
void settle(std::unique_lock<socket_entry>& guard, stream::purpose why, instant began) noexcept;

inline void settle(socket_entry& ours, stream::purpose why, instant began) noexcept {
    std::unique_lock guard{ours};
    settle(guard, why, began);
}

}  // namespace usersmc
