#pragma once
#include "core/engine/io/buffers.hpp"
#include "core/engine/table/socket_entry.hpp"

/// The short way through an ordinary call on a busy lane. Each of these makes the whole call or moves
/// nothing, and then the general way follows.
namespace usersmc::io {

bool send_fast(socket_entry& ours, const buffers& from, int flags);
/// Returns the count.
long receive_fast(socket_entry& ours, const buffers& into, int flags);

}  // namespace usersmc::io
