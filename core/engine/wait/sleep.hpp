#pragma once
#include <poll.h>
#include <sys/epoll.h>

#include <atomic>
#include <csignal>
#include <optional>
#include <span>

#include "base/clock.hpp"

/// The ways in which a thread sleeps inside the library. Each is a cancellation point, and returns -EINTR if
/// a signal is held back before or during it.
namespace usersmc::sleep {

/// A poll that an RDMA device's interrupt ends too, so that its message needs no second wake-up. Nothing if
/// it has not slept, since there is no such device or another thread has its interrupts.
std::optional<long> as_leader(std::span<pollfd> fds, instant deadline, const sigset_t* mask);
/// `as_leader` if it can, so 0 need not mean that the time is up.
long in_poll(std::span<pollfd> fds, instant deadline, const sigset_t* mask);
long in_epoll(int set, std::span<epoll_event> events, instant deadline, const sigset_t* mask);
long on_futex(std::atomic<std::uint32_t>& word, std::uint32_t seen, instant deadline);

inline long briefly(duration time) {
    return in_poll({}, clock_now() + time, nullptr);
}

}  // namespace usersmc::sleep
