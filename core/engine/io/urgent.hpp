#pragma once
#include <optional>

#include "core/engine/io/route.hpp"

/// Urgent data on a lane to a kernel peer. On any other connection it is TCP's business, and these give
/// nothing.
namespace usersmc::io {

/// Inside an entry.
std::optional<verdict> send_urgent(socket_entry& ours, int fd, io_cursor from, int flags);
/// These two give a count or a negative errno.
std::optional<long> receive_urgent(int fd, io_cursor into, int flags) noexcept;
std::optional<long> at_urgent_mark(int fd) noexcept;

}  // namespace usersmc::io
