#include "preload/entry/messages.hpp"
#include "preload/io/splice.hpp"
#include "preload/runtime/real.hpp"

using namespace usersmc;

namespace {

[[gnu::noinline]] ssize_t write_in_frame(int fd, const void* buffer, size_t size) {
    return io::send_bytes(fd, buffer, size, 0, [&] { return real::write(fd, buffer, size); });
}

}  // namespace

USERSMC_EXPORT ssize_t write(int fd, const void* buffer, size_t size) {
    if (io::may_skip_frame(fd, direction::send)) return real::write(fd, buffer, size);
    return write_in_frame(fd, buffer, size);
}
USERSMC_ALIAS(__write, write);

USERSMC_EXPORT ssize_t writev(int fd, const iovec* parts, int count) {
    return io::send(fd, parts, static_cast<size_t>(count), 0, [&] { return real::writev(fd, parts, count); });
}

USERSMC_EXPORT ssize_t pwritev2(int fd, const iovec* parts, int count, off_t offset, int flags) {
    const auto kernel = [&] { return real::pwritev2(fd, parts, count, offset, flags); };
    if (offset != -1) return io::pass_through(fd, direction::send, kernel);
    return io::send(fd, parts, static_cast<size_t>(count), io::message_flags(fd, flags), kernel);
}
USERSMC_ALIAS(pwritev64v2, pwritev2);

USERSMC_EXPORT ssize_t send(int fd, const void* buffer, size_t size, int flags) {
    return io::send_bytes(fd, buffer, size, flags, [&] { return real::send(fd, buffer, size, flags); });
}
USERSMC_ALIAS(__send, send);

USERSMC_EXPORT ssize_t sendto(int fd, const void* buffer, size_t size, int flags, const sockaddr* address,
                              socklen_t length) {
    return io::send_bytes(fd, buffer, size, flags,
                          [&] { return real::sendto(fd, buffer, size, flags, address, length); });
}

USERSMC_EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
    return io::send_message(fd, message, flags, [&] { return real::sendmsg(fd, message, flags); });
}

USERSMC_EXPORT int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
    const std::span all{messages, messages == nullptr ? 0 : std::min<unsigned>(count, UIO_MAXIOV)};
    if (!io::is_ours(fd) || all.empty()) {
        for (const mmsghdr& each : all) io::follow_rights(&each.msg_hdr);
        return static_cast<int>(io::pass_through(fd, direction::send,
                                                 [&] { return real::sendmmsg(fd, messages, count, flags); }));
    }
    const int errno_before = errno;
    int done = 0;
    for (mmsghdr& each : all) {
        const ssize_t size = sendmsg(fd, &each.msg_hdr, flags);
        if (size < 0 && done == 0) return -1;
        if (size < 0) break;
        each.msg_len = static_cast<unsigned>(size);
        ++done;
        if (each.msg_len < io::buffers{each.msg_hdr.msg_iov, each.msg_hdr.msg_iovlen}.size) break;
    }
    errno = errno_before;
    return done;
}

USERSMC_EXPORT ssize_t sendfile(int out, int in, off_t* offset, size_t count) noexcept {
    // It is no cancellation point, unlike the waits that it shares with send.
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const ssize_t result =
        io::send_file(out, in, offset, count, [&] { return real::sendfile(out, in, offset, count); });
    pthread_setcancelstate(cancellation, nullptr);
    return result;
}
USERSMC_ALIAS(sendfile64, sendfile);

USERSMC_EXPORT ssize_t splice(int in, off64_t* in_offset, int out, off64_t* out_offset, size_t count,
                              unsigned flags) {
    return io::splice(in, in_offset, out, out_offset, count, flags,
                      [&] { return real::splice(in, in_offset, out, out_offset, count, flags); });
}
