#include "core/socket/timestamp_clock.hpp"

#include <linux/tcp.h>

#include <atomic>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"

namespace usersmc {

std::optional<timestamp_clock> timestamp_clock::of(int socket) noexcept {
    // A thread that loses its CPU between the two clocks tries again.
    constexpr int tries = 4;
    for (int i = 0; i < tries; ++i) {
        const instant before = clock_now();
        std::uint32_t reading = 0;
        if (sys::get_option(socket, IPPROTO_TCP, TCP_TIMESTAMP, reading) < 0 || clock_now() - before > 1ms)
            continue;
        timestamp_clock clock;
        clock.offset_ = reading - clock.at(before);
        return clock;
    }
    return std::nullopt;
}

/// The socket connects to itself. Where Fast Open is allowed it puts the SYN off, and no packet is made.
std::optional<timestamp_clock> timestamp_clock::of_new_connection(const ip_address& local) noexcept {
    socket_address self = endpoint{local, 0}.to_socket_address();
    const descriptor_guard guard;
    const auto fd = static_cast<int>(
        sys::call(SYS_socket, self.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0) return std::nullopt;
    sys::set_option(fd, IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1);
    sys::set_option(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1);
    sys::set_option(fd, SOL_SOCKET, SO_LINGER, linger{1, 0});
    long result = sys::call(SYS_bind, fd, &self.any, self.length);
    if (result == 0) result = sys::call(SYS_getsockname, fd, &self.any, &self.length);
    if (result == 0) result = sys::call(SYS_connect, fd, &self.any, self.length);
    const std::optional<timestamp_clock> clock =
        result == 0 || result == -EINPROGRESS ? of(fd) : std::nullopt;
    sys::close(fd);
    return clock;
}

bool timestamp_clock::is_its_own(int socket, const ip_address& local) noexcept {
    enum class kernel : std::uint8_t { unknown, for_each_connection, for_each_address_pair };
    // Threads that race here store the same value.
    static constinit std::atomic<kernel> known{kernel::unknown};
    const std::optional<timestamp_clock> own = of(socket);
    if (!own || own->is_near({})) return false;
    if (known.load() == kernel::unknown) {
        std::optional<timestamp_clock> one = of_new_connection(local);
        // A thread that has another namespace's socket, or a link-local address.
        const ip_address usable = one ? local : ip_address::from(in_addr{htonl(INADDR_LOOPBACK)});
        if (!one) one = of_new_connection(usable);
        const std::optional<timestamp_clock> other = of_new_connection(usable);
        if (one && other && !one->is_near({}))
            known.store(one->is_near(*other) ? kernel::for_each_address_pair : kernel::for_each_connection);
    }
    return known.load() == kernel::for_each_connection;
}

}  // namespace usersmc
