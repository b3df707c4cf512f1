#pragma once
#include <sys/socket.h>
#include <sys/uio.h>

#include "core/engine/io/pass_through.hpp"
#include "core/engine/process/escape.hpp"

/// What the sending and the receiving calls share.
namespace usersmc::calls {

inline void keep_on_tcp(int fd, std::string_view detail) {
    inside([&] { escape::descriptor(fd, diag::reason::socket_option, detail); });
}

/// The flags of preadv2 or pwritev2 as a socket call's. Only the kernel can judge one that we do not know.
inline int message_flags(int fd, int flags) {
    constexpr int known = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND;
    if ((flags & ~known) != 0 && io::is_ours(fd)) keep_on_tcp(fd, "a flag of preadv2 or pwritev2");
    return (flags & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0;
}

/// One message of a batch, as the kernel's call.
inline long one_message(long number, int fd, const msghdr& message, int flags) {
    return front_end::sleep(number, fd, sys::word(&message), flags, 0, 0, 0);
}

}  // namespace usersmc::calls
