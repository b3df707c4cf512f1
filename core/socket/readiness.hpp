#pragma once
#include <poll.h>

#include <cstdint>

#include "core/stream/send_stamp.hpp"

namespace usersmc {

/// poll() events; epoll's have the same values.
namespace events {
inline constexpr unsigned readable = POLLIN | POLLRDNORM;
inline constexpr unsigned writable = POLLOUT | POLLWRNORM;
inline constexpr unsigned urgent = POLLPRI | POLLRDBAND;
inline constexpr unsigned incoming = readable | urgent | POLLRDHUP;
/// Reported whether they are wanted or not.
inline constexpr unsigned broken = POLLERR | POLLHUP | POLLNVAL;
}  // namespace events

/// A connection's readiness as far as its lanes decide it, and what is left to ask the kernel.
struct readiness {
    unsigned ready = 0;
    /// The kernel's events that are true of the program's stream.
    unsigned trusted = 0;
    /// What to poll the socket for. Includes events that only mean "look again".
    unsigned ask = 0;
    /// The answer is incomplete without the kernel's.
    bool needs_kernel = false;
    /// The socket must be left out of the kernel's wait.
    bool hides_socket = false;
    /// A wanted direction is on an open lane, so spinning can pay.
    bool on_lane = false;
    /// The bytes that have arrived since the connection began; 0 if only the kernel knows.
    std::uint64_t arrived = 0;
    /// Of the bytes that make it readable.
    send_stamp stamp;

    [[nodiscard]] unsigned with_kernel(unsigned kernel) const noexcept {
        kernel &= trusted;
        return ready | kernel | ((kernel & POLLRDHUP) != 0 ? events::readable : 0);
    }
};

}  // namespace usersmc
