#pragma once
#include <sys/types.h>

#include <optional>

#include "base/address.hpp"

namespace usersmc::netns {

/// The owner of the connected TCP socket whose own end is `ends.local` and whose remote end is `ends.peer`,
/// in the calling thread's namespace (`ends.net` is not used). Both of these allocate.
///
/// Nothing where netlink is forbidden, for a listener, for a socket that no process holds (closed, or not yet
/// accepted: the kernel says root for those), and for one tied to a device by SO_BINDTODEVICE.
std::optional<uid_t> tcp_socket_owner(const flow& ends);

/// The inode of the other end of a Unix socket of this namespace, or 0: also until that has been accepted.
std::uint32_t unix_peer_of(std::uint32_t inode);

}  // namespace usersmc::netns
