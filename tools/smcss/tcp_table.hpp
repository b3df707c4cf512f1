#pragma once
#include <map>
#include <string>
#include <string_view>

#include "base/address.hpp"

namespace usersmc::tools {

/// What the kernel says about a TCP socket, and the library therefore need not ask.
struct tcp_socket {
    /// smc-tools' name for the TCP state.
    std::string_view state;
    /// Which directions are open, as smc-tools draws it.
    std::string_view shutdown;
    std::uint32_t uid = 0;
    std::uint64_t inode = 0;
};

/// By local and peer end. A listener's peer is all zeros.
using tcp_table = std::map<std::pair<endpoint, endpoint>, tcp_socket>;

/// Reads `tcp` and `tcp6` in a directory such as /proc/self/net. Empty if they cannot be read.
tcp_table read_tcp_table(const std::string& directory);

}  // namespace usersmc::tools
