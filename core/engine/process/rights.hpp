#pragma once
#include <sys/socket.h>

#include <cstring>

namespace usersmc {

/// Calls `visit(fd)` for each descriptor in the control messages of `type`, whose lengths may be wrong.
template <class Visit>
void for_each_passed(const msghdr& message, int type, Visit visit) {
    if (message.msg_control == nullptr) return;
    auto& walked = const_cast<msghdr&>(message);
    const auto* end = static_cast<const unsigned char*>(message.msg_control) + message.msg_controllen;
    for (cmsghdr* part = CMSG_FIRSTHDR(&walked); part != nullptr; part = CMSG_NXTHDR(&walked, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != type) continue;
        const unsigned char* data = CMSG_DATA(part);
        for (std::size_t at = 0;
             CMSG_LEN(at + sizeof(int)) <= part->cmsg_len && data + at + sizeof(int) <= end;
             at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, data + at, sizeof fd);
            visit(fd);
        }
    }
}

}  // namespace usersmc
