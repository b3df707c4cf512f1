#pragma once
#include <dirent.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstring>

#include "preload/process/descriptors.hpp"
#include "preload/runtime/entry.hpp"
#include "preload/table/table.hpp"

namespace usersmc {

/// Waits while one of our descriptors may hold the lowest free number, which the program may count on
/// getting.
inline void before_issuing() noexcept {
    if (descriptor_guard::epoch() % 2 != 0 && called_by_program()) descriptors::let_ours_pass();
}

/// `kernel()` is the program's call for a new descriptor, as libc's. It does not fail for want of ours.
template <class Kernel>
int make_descriptor(Kernel kernel) {
    const int errno_before = errno;
    constexpr int most_attempts = 8;
    for (int attempt = 1;; ++attempt) {
        const unsigned epoch = descriptor_guard::epoch();
        const int made = kernel();
        if (made >= 0 || errno != EMFILE || attempt == most_attempts) return made;
        // One of ours may have held the last number for a moment.
        const bool was_crowded = epoch % 2 != 0 || epoch != descriptor_guard::epoch();
        if (!inside(descriptors::make_room) && !was_crowded) return made;
        before_issuing();
        errno = errno_before;
    }
}

/// The kernel has just given out `fd`, or failed to. Whatever we know under that number was closed unseen.
inline int issued(int fd) {
    if (table.find(fd) != nullptr && called_by_program()) inside([&] { descriptors::reissued(fd); });
    return fd;
}

inline FILE* issued(FILE* stream) {
    if (stream != nullptr) issued(fileno_unlocked(stream));
    return stream;
}

inline DIR* issued(DIR* directory) {
    if (directory != nullptr) issued(dirfd(directory));
    return directory;
}

/// For the descriptors that have come with a message.
inline void issued(msghdr& received) {
    constexpr int senders_pidfd = 4;  // SCM_PIDFD
    for (cmsghdr* part = CMSG_FIRSTHDR(&received); part != nullptr; part = CMSG_NXTHDR(&received, part)) {
        if (part->cmsg_level != SOL_SOCKET) continue;
        if (part->cmsg_type != SCM_RIGHTS && part->cmsg_type != senders_pidfd) continue;
        for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            issued(fd);
        }
    }
}

}  // namespace usersmc
