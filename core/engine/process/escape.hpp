#pragma once
#include <sys/socket.h>

#include <string_view>

#include "core/engine/wait/epoll_set.hpp"
#include "core/negotiate/control_thread.hpp"

/// Puts sockets back on TCP before code that we cannot see gets to use them. Call these inside an entry, with
/// nothing locked. They wait, briefly, for the peer to take back what we have not read.
namespace usersmc::escape {

/// Leaves the lanes for now.
void suspend(socket_entry& ours, diag::take_back_cause cause) noexcept;
/// Leaves them for good, or until the loan is over.
void socket(socket_entry& ours, diag::reason why, std::string_view detail, bool is_loan = false) noexcept;
/// Its first half, with the socket locked; a settling must follow.
void pin(socket_entry& ours, const event::pinned& how) noexcept;
void set(epoll_set& ours, diag::reason why, bool is_loan = false) noexcept;
/// Whatever `fd` is; nothing if we do not follow it.
void descriptor(int fd, diag::reason why, std::string_view detail) noexcept;
/// Until the process ends or execs. If it `is_by_number`, only while the socket is descriptor 0, 1 or 2.
void to_stdio(int fd, std::string_view detail, bool is_by_number = false) noexcept;
/// Every socket, and every later one; the control plane is torn down.
void everything(diag::reason why, std::string_view detail) noexcept;
/// As `socket` and `everything`, for the control thread: they do not wait, and it sees to the rest itself.
void socket_soon(socket_entry& ours, diag::reason why, std::string_view detail) noexcept;
void everything_soon(diag::reason why, std::string_view detail) noexcept;
/// The reason given to `everything`, or none.
diag::reason ban() noexcept;

}  // namespace usersmc::escape
