#pragma once

/// A run directory can be removed under a running process: logind clears /dev/shm at a user's last logout.
namespace usersmc::homecoming {

/// Now and then looks whether it has been, and moves to its successor. Call it with no lock held.
void check() noexcept;

}  // namespace usersmc::homecoming
