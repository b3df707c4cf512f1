#pragma once
#include <sys/socket.h>

#include "core/engine/front_end.hpp"
#include "core/engine/table/socket_entry.hpp"

/// Socket options and queries whose answers a lane changes. Call these inside an entry, with nothing locked.
/// Each returns the result or a negative errno.
namespace usersmc::io {

long set_option(socket_entry& ours, int level, int name, const void* value, socklen_t length,
                kernel_call kernel) noexcept;
long get_option(socket_entry& ours, int fd, int level, int name, void* value, socklen_t* length,
                kernel_call kernel) noexcept;
/// FIONREAD.
long count_unread(socket_entry& ours, int* count, kernel_call kernel) noexcept;
/// The value of the control message TCP_CM_INQ.
int unread_to_report(socket_entry& ours) noexcept;
/// SIOCOUTQ and SIOCOUTQNSD.
long count_unsent(socket_entry& ours, int* count, kernel_call kernel) noexcept;
/// SIOCATMARK.
long at_urgent_mark(socket_entry& ours, int* answer, kernel_call kernel) noexcept;
/// After getpeername has said ENOTCONN, which a reset that stands for a FIN makes it do.
long masked_peer_name(socket_entry& ours, int fd, sockaddr* address, socklen_t* length) noexcept;
long shut_down(socket_entry& ours, int fd, int how, kernel_call kernel) noexcept;
/// After the program has set the file status flags in `changed` as they are in `flags`.
void status_flags_changed(socket_entry& ours, int changed, int flags) noexcept;

}  // namespace usersmc::io
