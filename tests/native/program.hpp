#pragma once
#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>

/// What the test programs share. They are ordinary libc programs, and end at the first unexpected error.
namespace testing {

[[noreturn]] inline void fail(const char* what) {
    std::fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, std::strerror(errno));
    _exit(1);
}

template <class T>
T checked(T result, const char* what) {
    if (result < 0) fail(what);
    return result;
}

inline constexpr std::int64_t second = 1'000'000'000;

inline std::int64_t now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * second + time.tv_nsec;
}

/// A command line of `name=value` words.
class arguments {
public:
    explicit arguments(char** argv) : words_{argv + 1} {}

    [[nodiscard]] const char* text(std::string_view name, const char* otherwise) const {
        for (char** word = words_; *word != nullptr; ++word) {
            if (std::string_view{*word}.starts_with(name) && (*word)[name.size()] == '=') {
                return *word + name.size() + 1;
            }
        }
        return otherwise;
    }
    [[nodiscard]] long number(std::string_view name, long otherwise) const {
        const char* value = text(name, nullptr);
        return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
    }

private:
    char** words_;
};

inline sockaddr_in ipv4(const char* address, long port) {
    sockaddr_in result{.sin_family = AF_INET, .sin_port = htons(static_cast<std::uint16_t>(port))};
    if (inet_pton(AF_INET, address, &result.sin_addr) != 1) fail(address);
    return result;
}

inline void enable(int fd, int level, int option) {
    const int on = 1;
    checked(setsockopt(fd, level, option, &on, sizeof on), "setsockopt");
}

/// Accepted sockets inherit TCP_NODELAY.
inline int listen_on(const sockaddr_in& address) {
    const int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    enable(fd, SOL_SOCKET, SO_REUSEADDR);
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    checked(bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    checked(listen(fd, SOMAXCONN), "listen");
    return fd;
}

inline int connect_to(const sockaddr_in& address) {
    const int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    checked(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
    return fd;
}

inline void write_all(int fd, const void* data, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
        done += checked(write(fd, static_cast<const char*>(data) + done, size - done), "write");
    }
}

inline void read_all(int fd, void* data, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
        const ssize_t count = checked(read(fd, static_cast<char*>(data) + done, size - done), "read");
        if (count == 0) fail("early end of file");
        done += count;
    }
}

inline void allow_many_descriptors() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace testing
