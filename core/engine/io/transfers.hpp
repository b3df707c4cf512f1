#pragma once
#include "core/engine/io/buffers.hpp"
#include "core/engine/io/route.hpp"

/// The general way through a receive or a send, inside an entry.
namespace usersmc::io {

verdict attempt_receive(socket_entry& ours, int fd, const buffers& into, int flags);
verdict attempt_send(socket_entry& ours, int fd, const buffers& from, int flags);

}  // namespace usersmc::io
