#pragma once
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <cstdint>

#include "base/sys.hpp"

namespace testing {

/// The bytes that the kernel's TCP has sent and received, by a call that nobody can interpose.
inline std::uint64_t kernel_byte_count(int fd) {
    // glibc's tcp_info stops short of tcpi_bytes_received and tcpi_bytes_sent.
    std::array<std::uint64_t, 26> info{};
    usersmc::sys::get_option(fd, IPPROTO_TCP, TCP_INFO, info);
    return info[16] + info[25];
}

}  // namespace testing
