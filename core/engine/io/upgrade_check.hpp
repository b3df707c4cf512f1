#pragma once
#include "core/engine/table/socket_entry.hpp"

/// Moves a connection towards a lane, on the program's thread. Call these inside an entry, with nothing
/// locked.
namespace usersmc::upgrade_check {

/// After connect() has succeeded or is in progress.
void connected(socket_entry& ours) noexcept;
void accepted(socket_entry& ours, const flow& ends) noexcept;
/// When upgrade_policy::is_check_due says so: looks at holders, epoll sets and the run directory.
void again(socket_entry& ours) noexcept;
/// After the socket has entered an epoll set: gives up its lanes if the set cannot report them.
void joined_set(socket_entry& ours) noexcept;

}  // namespace usersmc::upgrade_check
