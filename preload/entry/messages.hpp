#pragma once
#include "preload/entry/making.hpp"
#include "preload/io/transfers.hpp"
#include "preload/process/escape.hpp"

/// The socket forms of receiving and sending, shared by libc's entry points and syscall(). `kernel` is the
/// program's call, as libc's.
namespace usersmc::io {

template <class Kernel>
long receive_from(int fd, void* buffer, std::size_t size, int flags, const sockaddr* address,
                  socklen_t* length, Kernel kernel) {
    const iovec part{buffer, std::min<std::size_t>(size, INT_MAX)};
    return receive(fd, &part, 1, flags, kernel, [&] {
        if (address != nullptr && length != nullptr) *length = 0;
    });
}

template <class Kernel>
long receive_message(int fd, msghdr* message, int flags, Kernel kernel) {
    if (!is_ours(fd) || message == nullptr) {
        const long result = pass_through(fd, direction::receive, kernel);
        if (result >= 0 && message != nullptr && message->msg_control != nullptr) issued(*message);
        return result;
    }
    return receive(fd, message->msg_iov, message->msg_iovlen, flags, kernel, [&] {
        if (message->msg_name != nullptr) message->msg_namelen = 0;
        message->msg_controllen = 0;
        message->msg_flags = flags & MSG_CMSG_CLOEXEC;
    });
}

template <class Kernel>
long send_bytes(int fd, const void* buffer, std::size_t size, int flags, Kernel kernel) {
    const iovec part{const_cast<void*>(buffer), size};
    return send(fd, &part, 1, flags, kernel);
}

/// The flags of preadv2 or pwritev2 as a socket call's. Only the kernel can judge one that we do not know.
inline int message_flags(int fd, int flags) {
    constexpr int known = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND;
    if ((flags & ~known) != 0 && is_ours(fd)) {
        inside([&] { escape::descriptor(fd, diag::reason::socket_option, "a flag of preadv2 or pwritev2"); });
    }
    return (flags & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0;
}

inline void follow_rights(const msghdr* message) {
    if (message != nullptr && message->msg_control != nullptr && message->msg_controllen > 0 &&
        called_by_program()) {
        inside([&] { escape::rights(*message); });
    }
}

template <class Kernel>
long send_message(int fd, const msghdr* message, int flags, Kernel kernel) {
    if (is_ours(fd) && message != nullptr) {
        // Those that TCP acts on ask for timestamps, and only the kernel can judge the others.
        if (message->msg_controllen >= sizeof(cmsghdr))
            inside([&] { escape::descriptor(fd, diag::reason::socket_option, "a control message"); });
        return send(fd, message->msg_iov, message->msg_iovlen, flags, kernel);
    }
    follow_rights(message);
    return pass_through(fd, direction::send, kernel);
}

}  // namespace usersmc::io
