#pragma once
#include <mutex>

#include "core/engine/table/socket_entry.hpp"

/// Keeps the table in step with the program's descriptors. Call these inside an entry, with nothing locked.
namespace usersmc::descriptors {

/// Starts to follow a new TCP socket. Empty if it is to be left alone.
ref<socket_entry> add_socket(int fd) noexcept;
void add_epoll_set(int fd) noexcept;
void start_listening(socket_entry& ours) noexcept;
/// `copy` has just become a duplicate of `fd`, which need not be one that we follow.
void duplicated(int fd, int copy) noexcept;
/// `fd` has just been given to a new file, so an entry for it is that of a descriptor that was closed unseen.
void reissued(int fd) noexcept;
/// `fd` is about to be closed or replaced.
void closing(int fd) noexcept;
/// With the connection locked: the last waiter on a socket that the program has closed lets go of it.
void close_if_abandoned(socket_entry& ours) noexcept;
/// With the connection locked: ends its use of the socket and writes its totals.
void finish(socket_entry& ours, diag::take_back_cause cause) noexcept;
/// `fd` is about to be closed, and no call on it may reach the socket meanwhile. Gives up the lock for a
/// while.
void disconnect_number(std::unique_lock<socket_entry>& locked, int fd) noexcept;
/// The program wants a number that one of our own descriptors has.
void vacate(int fd) noexcept;
/// The program has run out of descriptors: gives up the control plane's, if that frees any that it could
/// have.
bool make_room() noexcept;
/// Gives a new socket or epoll set the lowest free number, which one of ours may have held for a moment.
/// `epoch` is descriptor_guard::epoch() from before it was made.
int lowest_free(int fd, unsigned epoch) noexcept;
/// Waits briefly for the holder of the descriptor guard. Needs no entry.
void let_ours_pass() noexcept;
/// The registry's listener entries are shared with relatives from now on.
void note_fork() noexcept;

}  // namespace usersmc::descriptors
