#pragma once

/// Finds the sockets that the program waits for by system calls of its own, which no lane would ever wake,
/// and keeps them on TCP. For the control thread, with nothing locked.
namespace usersmc::unseen_waits {

/// At start-up.
void prepare() noexcept;
/// `fd` is an epoll set that we did not see made. Returns false if /proc will not say what it holds.
bool check_unknown_set(int fd) noexcept;
/// Looks for sockets that were added to the sets that we follow without our seeing it.
void check_known_sets() noexcept;
/// Looks at the system call that each thread sleeps in.
void check_threads() noexcept;

}  // namespace usersmc::unseen_waits
