#include "preload/entry/messages.hpp"
#include "preload/runtime/real.hpp"

using namespace usersmc;

extern "C" [[noreturn]] void __chk_fail();

namespace {

[[gnu::noinline]] ssize_t read_in_frame(int fd, void* buffer, size_t size) {
    const iovec part{buffer, size};
    return io::read(fd, &part, 1, 0, [&] { return real::read(fd, buffer, size); });
}

}  // namespace

USERSMC_EXPORT ssize_t read(int fd, void* buffer, size_t size) {
    if (io::may_skip_frame(fd, direction::receive)) return real::read(fd, buffer, size);
    return read_in_frame(fd, buffer, size);
}
USERSMC_ALIAS(__read, read);

USERSMC_EXPORT ssize_t readv(int fd, const iovec* parts, int count) {
    return io::read(fd, parts, static_cast<size_t>(count), 0, [&] { return real::readv(fd, parts, count); });
}

USERSMC_EXPORT ssize_t preadv2(int fd, const iovec* parts, int count, off_t offset, int flags) {
    const auto kernel = [&] { return real::preadv2(fd, parts, count, offset, flags); };
    if (offset != -1) return io::pass_through(fd, direction::receive, kernel);
    return io::read(fd, parts, static_cast<size_t>(count), io::message_flags(fd, flags), kernel);
}
USERSMC_ALIAS(preadv64v2, preadv2);

USERSMC_EXPORT ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* address,
                                socklen_t* length) {
    return io::receive_from(fd, buffer, size, flags, address, length,
                            [&] { return real::recvfrom(fd, buffer, size, flags, address, length); });
}

USERSMC_EXPORT ssize_t recv(int fd, void* buffer, size_t size, int flags) {
    return io::receive_from(fd, buffer, size, flags, nullptr, nullptr,
                            [&] { return real::recv(fd, buffer, size, flags); });
}

USERSMC_EXPORT ssize_t recvmsg(int fd, msghdr* message, int flags) {
    return io::receive_message(fd, message, flags, [&] { return real::recvmsg(fd, message, flags); });
}

USERSMC_EXPORT int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
    const bool is_valid = messages != nullptr && (timeout == nullptr || is_valid_timeout(*timeout));
    if (!io::is_ours(fd) || !is_valid) {
        const int received = real::recvmmsg(fd, messages, count, flags, timeout);
        for (int i = 0; is_valid && i < received; ++i) {
            if (messages[i].msg_hdr.msg_control != nullptr) issued(messages[i].msg_hdr);
        }
        return received;
    }
    const int errno_before = errno;
    const instant deadline = timeout == nullptr ? never : deadline_after(*timeout);
    unsigned done = 0;
    while (done < std::min<unsigned>(count, UIO_MAXIOV)) {
        const int hurry = done > 0 && (flags & MSG_WAITFORONE) != 0 ? MSG_DONTWAIT : 0;
        const ssize_t size = recvmsg(fd, &messages[done].msg_hdr, (flags & ~MSG_WAITFORONE) | hurry);
        if (size < 0 && done == 0) return -1;
        if (size < 0) {
            io::keep_error_for_next_call(fd);
            break;
        }
        messages[done++].msg_len = static_cast<unsigned>(size);
        if (timeout == nullptr) continue;
        // As in the kernel, the time is checked only between messages.
        const instant now = clock_now();
        *timeout = to_timespec(deadline - now);
        if (now >= deadline) break;
    }
    errno = errno_before;
    return static_cast<int>(done);
}

USERSMC_EXPORT ssize_t __read_chk(int fd, void* buffer, size_t size, size_t room) {
    if (size > room) __chk_fail();
    return read(fd, buffer, size);
}

USERSMC_EXPORT ssize_t __recv_chk(int fd, void* buffer, size_t size, size_t room, int flags) {
    if (size > room) __chk_fail();
    return recv(fd, buffer, size, flags);
}

USERSMC_EXPORT ssize_t __recvfrom_chk(int fd, void* buffer, size_t size, size_t room, int flags,
                                      sockaddr* address, socklen_t* length) {
    if (size > room) __chk_fail();
    return recvfrom(fd, buffer, size, flags, address, length);
}
