#pragma once
#include <csignal>
#include <span>

#include "core/engine/wait/epoll_set.hpp"

namespace usersmc {

/// epoll_wait on a set that has managed registrations, inside an entry. Returns the count or a negative
/// errno. The kernel has already put `harvested` events in `events`, which is our own memory: our events pass
/// through it.
long epoll_with_lanes(epoll_set& set, std::span<epoll_event> events, std::size_t harvested, instant deadline,
                      const sigset_t* mask);

}  // namespace usersmc
