#pragma once
#include "core/connection/connection.hpp"

/// The TCP option: marks sockets for it, and acts on what the peer sent. Where
/// `smc_option` is off, all of it costs a process one failed system call. Each call needs the
/// connection locked, and is safe in a signal handler.
namespace usersmc::announcement {

/// Before connect() and listen(), and for a listener that was inherited.
void mark_client(connection& ours) noexcept;
void mark_listener(connection& ours) noexcept;
void unmark(connection& ours) noexcept;
/// Code that we cannot see is about to get the socket, and must not be sent CLC.
void before_escape(connection& ours) noexcept;

/// Establishes and classifies a connection. If it is in band afterwards, it needs the control
/// thread.
void establish(connection& ours, const flow& ends, bool is_client) noexcept;
/// The same for a socket that may still be connecting.
void finish_connecting(connection& ours) noexcept;
/// On the control thread, for a program that has not looked at its socket since connect().
void finish_connecting_alone(connection& ours) noexcept;

}  // namespace usersmc::announcement
