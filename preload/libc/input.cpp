#include "core/engine/calls/transfers.hpp"
#include "core/engine/io/pass_through.hpp"
#include "preload/image/musl.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

extern "C" [[noreturn]] void __chk_fail();

namespace {

[[gnu::noinline]] ssize_t read_in_frame(int fd, void* buffer, size_t size) {
    const iovec part{buffer, size};
    return as_libc<ssize_t>([&] { return calls::read(fd, &part, 1, call_of(real::read, fd, buffer, size)); });
}

}  // namespace

USERSMC_EXPORT ssize_t read(int fd, void* buffer, size_t size) {
    if (io::may_skip_frame(fd, direction::receive)) return real::read(fd, buffer, size);
    return read_in_frame(fd, buffer, size);
}
USERSMC_ALIAS(__read, read);

USERSMC_EXPORT ssize_t readv(int fd, const iovec* parts, int count) {
    return as_libc<ssize_t>([&] {
        return calls::read(fd, parts, static_cast<size_t>(count), call_of(real::readv, fd, parts, count));
    });
}

USERSMC_EXPORT ssize_t preadv2(int fd, const iovec* parts, int count, off_t offset, int flags) {
    return as_libc<ssize_t>([&] {
        return calls::read_at(fd, parts, static_cast<size_t>(count), offset, flags,
                              call_of(real::preadv2, fd, parts, count, offset, flags));
    });
}
USERSMC_ALIAS(preadv64v2, preadv2);

USERSMC_EXPORT ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* address,
                                socklen_t* length) {
    return as_libc<ssize_t>([&] {
        return calls::receive_from(fd, buffer, size, flags, address, length,
                                   call_of(real::recvfrom, fd, buffer, size, flags, address, length));
    });
}

USERSMC_EXPORT ssize_t recv(int fd, void* buffer, size_t size, int flags) {
    return as_libc<ssize_t>([&] {
        return calls::receive_from(fd, buffer, size, flags, nullptr, nullptr,
                                   call_of(real::recv, fd, buffer, size, flags));
    });
}

USERSMC_EXPORT ssize_t recvmsg(int fd, msghdr* message, int flags) {
    if (musl::is_running() && message != nullptr) musl::clear_padding(*message, false);
    return as_libc<ssize_t>([&] {
        return calls::receive_message(fd, message, flags, call_of(real::recvmsg, fd, message, flags));
    });
}

USERSMC_EXPORT int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
    for (unsigned i = 0; musl::is_running() && messages != nullptr && i < count; ++i)
        musl::clear_padding(messages[i].msg_hdr, false);
    return as_libc([&] {
        return calls::receive_messages(fd, messages, count, flags, timeout,
                                       call_of(real::recvmmsg, fd, messages, count, flags, timeout));
    });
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
