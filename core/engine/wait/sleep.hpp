#pragma once
#include <poll.h>
#include <sys/epoll.h>

#include <atomic>
#include <csignal>
#include <span>

#include "base/clock.hpp"

/// The ways in which a thread sleeps inside the library. Each is a cancellation point, and returns -EINTR if
/// a signal is held back before or during it.
namespace usersmc::sleep {

long in_poll(std::span<pollfd> fds, instant deadline, const sigset_t* mask);
long in_epoll(int set, std::span<epoll_event> events, instant deadline, const sigset_t* mask);
long on_futex(std::atomic<std::uint32_t>& word, std::uint32_t seen, instant deadline);

inline long briefly(duration time) {
    return in_poll({}, clock_now() + time, nullptr);
}

}  // namespace usersmc::sleep
