#pragma once
#include "tests/native/kernel_view.hpp"
#include "tests/native/program.hpp"

namespace pairing {
using namespace testing;

/// An IPv4 or IPv6 address with its port.
class place {
public:
    place(const char* address, long port) {
        if (inet_pton(AF_INET6, address, &storage_.v6.sin6_addr) == 1) {
            storage_.v6.sin6_family = AF_INET6;
            storage_.v6.sin6_port = htons(static_cast<std::uint16_t>(port));
        } else {
            storage_.v4 = ipv4(address, port);
        }
    }

    [[nodiscard]] int new_socket() const {
        const int fd = checked(socket(storage_.any.sa_family, SOCK_STREAM, 0), "socket");
        enable(fd, SOL_SOCKET, SO_REUSEADDR);
        return fd;
    }
    [[nodiscard]] int bound_socket() const {
        const int fd = new_socket();
        checked(bind(fd, &storage_.any, sizeof storage_), "bind");
        return fd;
    }
    [[nodiscard]] int listener() const {
        const int fd = bound_socket();
        checked(listen(fd, SOMAXCONN), "listen");
        return fd;
    }
    void connect(int fd) const { checked(::connect(fd, &storage_.any, sizeof storage_), "connect"); }
    [[nodiscard]] int connection() const {
        const int fd = new_socket();
        connect(fd);
        return fd;
    }

private:
    union {
        sockaddr_in6 v6;
        sockaddr_in v4;
        sockaddr any;
    } storage_{};
};

inline constexpr long server_port = 7000;

inline place server_of(const arguments& given) {
    return {given.text("address", "127.0.0.1"), server_port};
}

inline int accept_from(int listener) {
    return checked(accept(listener, nullptr, nullptr), "accept");
}

/// Makes round trips until one bypasses TCP, if `wants_lane`, and else 40. False if none did within 5 s.
inline bool ping(int fd, bool wants_lane) {
    const std::int64_t limit = now() + 5 * second;
    bool bypassed = false;
    for (int trip = 0; wants_lane ? !bypassed && now() < limit : trip < 40; ++trip) {
        const std::uint64_t before = kernel_byte_count(fd);
        char byte = 'p';
        write_all(fd, &byte, 1);
        read_all(fd, &byte, 1);
        bypassed = kernel_byte_count(fd) == before;
    }
    write_all(fd, "e", 1);
    return bypassed;
}

inline void pong(int fd) {
    for (char byte = 0; read_all(fd, &byte, 1), byte != 'e';) write_all(fd, &byte, 1);
}

void serve_twins(const arguments& given);
void connect_twins(const arguments& given);
void flow(const arguments& given, bool is_client);
void saved_syn(const arguments& given, bool is_client);
void watched(const arguments& given, bool is_client);

}  // namespace pairing
