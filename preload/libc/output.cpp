#include "core/engine/calls/transfers.hpp"
#include "core/engine/io/pass_through.hpp"
#include "preload/image/musl.hpp"
#include "preload/libc/cancellation.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

namespace {

[[gnu::always_inline]] inline ssize_t send_bytes(int fd, const void* buffer, size_t size, int flags,
                                                 kernel_call kernel) {
    const iovec part{const_cast<void*>(buffer), size};
    return as_libc<ssize_t>([&] { return calls::send(fd, &part, 1, flags, kernel); });
}

[[gnu::noinline]] ssize_t write_in_frame(int fd, const void* buffer, size_t size) {
    return send_bytes(fd, buffer, size, 0, call_of(real::write, fd, buffer, size));
}

}  // namespace

USERSMC_EXPORT ssize_t write(int fd, const void* buffer, size_t size) {
    if (io::may_skip_frame(fd, direction::send)) return real::write(fd, buffer, size);
    return write_in_frame(fd, buffer, size);
}
USERSMC_ALIAS(__write, write);

USERSMC_EXPORT ssize_t writev(int fd, const iovec* parts, int count) {
    return as_libc<ssize_t>([&] {
        return calls::send(fd, parts, static_cast<size_t>(count), 0, call_of(real::writev, fd, parts, count));
    });
}

USERSMC_EXPORT ssize_t pwritev2(int fd, const iovec* parts, int count, off_t offset, int flags) {
    return as_libc<ssize_t>([&] {
        return calls::write_at(fd, parts, static_cast<size_t>(count), offset, flags,
                               call_of(real::pwritev2, fd, parts, count, offset, flags));
    });
}
USERSMC_ALIAS(pwritev64v2, pwritev2);

USERSMC_EXPORT ssize_t send(int fd, const void* buffer, size_t size, int flags) {
    return send_bytes(fd, buffer, size, flags, call_of(real::send, fd, buffer, size, flags));
}
USERSMC_ALIAS(__send, send);

USERSMC_EXPORT ssize_t sendto(int fd, const void* buffer, size_t size, int flags, const sockaddr* address,
                              socklen_t length) {
    return send_bytes(fd, buffer, size, flags,
                      call_of(real::sendto, fd, buffer, size, flags, address, length));
}

USERSMC_EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
    if (musl::is_running() && message != nullptr) musl::clear_padding(*message, true);
    return as_libc<ssize_t>(
        [&] { return calls::send_message(fd, message, flags, call_of(real::sendmsg, fd, message, flags)); });
}

USERSMC_EXPORT int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
    for (unsigned i = 0;
         musl::is_running() && messages != nullptr && i < std::min<unsigned>(count, UIO_MAXIOV); ++i)
        musl::clear_padding(messages[i].msg_hdr, true);
    return as_libc([&] {
        return calls::send_messages(fd, messages, count, flags,
                                    call_of(real::sendmmsg, fd, messages, count, flags));
    });
}

USERSMC_EXPORT ssize_t sendfile(int out, int in, off_t* offset, size_t count) noexcept {
    const auto send = [&] {
        return calls::send_file(out, in, offset, count, call_of(real::sendfile, out, in, offset, count));
    };
    return as_libc<ssize_t>([&] { return without_cancellation(send); });
}
USERSMC_ALIAS(sendfile64, sendfile);

USERSMC_EXPORT ssize_t splice(int in, off64_t* in_offset, int out, off64_t* out_offset, size_t count,
                              unsigned flags) {
    return as_libc<ssize_t>([&] {
        return calls::splice(in, in_offset, out, out_offset, count, flags,
                             call_of(real::splice, in, in_offset, out, out_offset, count, flags));
    });
}
