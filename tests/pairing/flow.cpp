// One connection, on which one end sends numbered blocks until the other leaves.
//
// shape=download  the client never sends
// shape=request   the client sends once, and then only reads
// shape=upload    the server never sends
// shape=exchange  the client asks for each block
//
// The reader leaves when a megabyte has bypassed TCP, or when its standard input ends. It prints both counts.
#include <poll.h>

#include <algorithm>

#include "tests/pairing/pairing.hpp"

namespace pairing {
namespace {

using block = std::array<std::uint32_t, 4096>;

/// The first `requests` blocks wait to be asked for.
void send_blocks(int fd, std::uint32_t requests) {
    block data{};
    for (std::uint32_t number = 0;; ++number) {
        if (char request = 0; number < requests && read(fd, &request, 1) != 1) return;
        data.fill(number);
        if (write(fd, data.data(), sizeof data) != sizeof data) return;
        // Leaves the CPUs to the negotiation.
        usleep(200);
    }
}

void read_blocks(int fd, std::uint32_t requests) {
    block data{};
    std::int64_t received = 0;
    std::int64_t bypassed = 0;
    for (std::uint32_t number = 0; bypassed < 1 << 20; ++number) {
        if (number < requests) write_all(fd, "?", 1);
        read_all(fd, data.data(), sizeof data);
        if (std::ranges::count(data, number) != std::ssize(data)) fail("wrong bytes");
        received += sizeof data;
        bypassed = std::max(bypassed, received - static_cast<std::int64_t>(kernel_byte_count(fd)));
        if (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) > 0) break;
    }
    std::printf(R"({"received": %ld, "bypassed": %ld})", received, bypassed);
}

}  // namespace

void flow(const arguments& given, bool is_client) {
    const std::string_view shape = given.text("shape", "download");
    const int fd = is_client ? server_of(given).connection() : accept_from(server_of(given).listener());
    const std::uint32_t requests = shape == "exchange" ? UINT32_MAX : shape == "request" ? 1 : 0;
    (is_client == (shape == "upload") ? send_blocks : read_blocks)(fd, requests);
    close(fd);
}

}  // namespace pairing
