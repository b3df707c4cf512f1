#pragma once
#include <sys/socket.h>

#include "core/engine/front_end.hpp"

/// The calls that make, connect and set up sockets.
namespace usersmc::calls {

long socket(int domain, int type, int protocol, kernel_call kernel);
long listen(int fd, kernel_call kernel);
long accept(int listener, const sockaddr* address, const socklen_t* length, int flags, kernel_call kernel);
long connect(int fd, const sockaddr* address, socklen_t length, kernel_call kernel);
long shut_down(int fd, int how, kernel_call kernel);
long get_peer_name(int fd, sockaddr* address, socklen_t* length, kernel_call kernel);
long get_option(int fd, int level, int name, void* value, socklen_t* length, kernel_call kernel);
long set_option(int fd, int level, int name, const void* value, socklen_t length, kernel_call kernel);

}  // namespace usersmc::calls
