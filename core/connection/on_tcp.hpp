#pragma once
#include "core/connection/connection.hpp"

/// A connection's dealings with its socket where the stream has left a call to TCP, or the kernel has spoken.
/// Each needs the connection locked.
namespace usersmc::on_tcp {

/// One attempt, for a call that has already moved bytes and so cannot be handed to the kernel whole.
transfer send(connection& ours, io_cursor& from) noexcept;
transfer receive(connection& ours, io_cursor& into, bool peek) noexcept;
/// Whether the next bytes should go through `send_tagged`, for the fingerprint's sake.
bool wants_tagged_send(connection& ours) noexcept;
/// As `send`. It moves nothing, and says use_tcp, if the moment is wrong after all.
transfer send_tagged(connection& ours, io_cursor& from) noexcept;

/// Bracket a call that goes to the kernel with the connection unlocked. `count` is what it moved.
inline void enter_kernel(connection& ours, direction which) noexcept {
    ++ours.account(which).in_kernel;
}
void leave_kernel(connection& ours, direction which, std::size_t count, bool would_block) noexcept;

/// Whether the end of the stream or error that the kernel has just reported is not the program's.
bool masks_ending(connection& ours) noexcept;
/// Keeps the socket's error for the next call, when this one has bytes to report instead.
void keep_error(connection& ours, int error) noexcept;
/// The kernel has reported these for the socket. Returns those that are not our own doing. Look again
/// afterwards.
unsigned saw(connection& ours, unsigned reported) noexcept;
/// poll() on the socket, less our own doing.
unsigned poll(connection& ours, unsigned wanted) noexcept;
/// As readiness::arrived, for a direction that is on TCP.
std::uint64_t arrived(connection& ours) noexcept;

}  // namespace usersmc::on_tcp
