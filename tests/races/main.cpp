// The whole engine on the real kernel, for ThreadSanitizer. Two processes exchange streams on several
// threads, each waiting in its own way, while another thread duplicates, queries and forks.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "core/engine/process/lifetime.hpp"
#include "tests/races/front_end.hpp"

namespace {

using usersmc::races::call;

enum class waiting { blocking, by_poll, by_epoll };
constexpr std::array ways{waiting::blocking, waiting::by_poll, waiting::by_epoll};
constexpr std::size_t stream_size = std::size_t{4} << 20;
constexpr int least_rounds = 4;
constexpr int most_rounds = 40;

long checked(long result, const char* what) {
    if (result >= 0) return result;
    std::printf("%s failed with %ld\n", what, result);
    std::fflush(stdout);
    _exit(1);
}

char byte_at(std::size_t position) {
    return static_cast<char>(position % 251);
}

/// Repeats `transfer`, which takes flags, until it gets somewhere.
template <class Transfer>
long patiently(int fd, waiting way, int set, short events, Transfer transfer) {
    for (;;) {
        const long result = transfer(way == waiting::blocking ? 0 : MSG_DONTWAIT);
        if (result != -EAGAIN) return checked(result, "a transfer");
        pollfd entry{fd, events, 0};
        epoll_event event{};
        checked(
            way == waiting::by_poll ? call(SYS_ppoll, &entry, 1) : call(SYS_epoll_pwait, set, &event, 1, -1),
            "a wait");
    }
}

int make_set(int fd, std::uint32_t events) {
    const auto set = static_cast<int>(checked(call(SYS_epoll_create1), "epoll_create1"));
    epoll_event wanted{events, {}};
    checked(call(SYS_epoll_ctl, set, EPOLL_CTL_ADD, fd, &wanted), "epoll_ctl");
    return set;
}

void send_stream(int fd, waiting way, int set) {
    std::vector<char> bytes(40'000);
    for (std::size_t at = 0; at < stream_size;) {
        const std::size_t size = std::min(stream_size - at, 1 + at * 7 % bytes.size());
        for (std::size_t i = 0; i < size; ++i) bytes[i] = byte_at(at + i);
        at += patiently(fd, way, set, POLLOUT,
                        [&](int flags) { return call(SYS_sendto, fd, bytes.data(), size, flags); });
    }
    checked(call(SYS_shutdown, fd, SHUT_WR), "shutdown");
}

void receive_stream(int fd, waiting way, int set) {
    std::vector<char> bytes(30'000);
    const auto receive = [&](int flags) { return call(SYS_recvfrom, fd, bytes.data(), bytes.size(), flags); };
    std::size_t at = 0;
    while (const long count = patiently(fd, way, set, POLLIN, receive)) {
        for (long i = 0; i < count; ++i) checked(bytes[i] == byte_at(at++) ? 0 : -1, "the check of a byte");
    }
    checked(at == stream_size ? 0 : -1, "the check of the length");
}

void disturb(const std::vector<int>& sockets, const std::atomic<int>& running) {
    for (unsigned turn = 1; running.load() > 0; ++turn) {
        const int fd = sockets[turn % sockets.size()];
        int unread = 0;
        checked(call(SYS_ioctl, fd, FIONREAD, &unread), "FIONREAD");
        checked(call(SYS_close, checked(call(SYS_dup, fd), "dup")), "close");
        if (turn % 32 == 0) {
            const pid_t child = fork();
            if (child == 0) call(SYS_exit_group);
            checked(waitpid(child, nullptr, 0), "waitpid");
        }
        usleep(1000);
    }
}

/// Returns how many of the bytes that it received went round TCP.
std::size_t exchange(const std::vector<int>& sockets) {
    std::atomic<int> running{static_cast<int>(sockets.size())};  // Only ends the disturbing.
    std::vector<int> sets;
    std::vector<std::thread> threads;
    for (std::size_t i = 0; i < sockets.size(); ++i) {
        const int fd = sockets[i];
        const waiting way = ways.at(i);
        const auto set_for = [&](std::uint32_t events) {
            return way == waiting::by_epoll ? sets.emplace_back(make_set(fd, events)) : -1;
        };
        threads.emplace_back(send_stream, fd, way, set_for(EPOLLOUT | EPOLLET));
        threads.emplace_back([&running, fd, way, set = set_for(EPOLLIN)] {
            receive_stream(fd, way, set);
            running.fetch_sub(1);
        });
    }
    disturb(sockets, running);
    for (std::thread& each : threads) each.join();
    std::size_t on_lanes = 0;
    for (const int fd : sockets) {
        tcp_info info{};
        socklen_t length = sizeof info;
        checked(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length), "TCP_INFO");
        on_lanes += stream_size - std::min<std::size_t>(stream_size, info.tcpi_bytes_received);
        call(SYS_close, fd);
    }
    for (const int set : sets) call(SYS_close, set);
    return on_lanes;
}

int open_socket() {
    return static_cast<int>(checked(call(SYS_socket, AF_INET, SOCK_STREAM), "socket"));
}

[[noreturn]] void serve(int to_client) {
    const int listener = open_socket();
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t length = sizeof address;
    checked(call(SYS_bind, listener, &address, length), "bind");
    checked(call(SYS_listen, listener, 8), "listen");
    checked(call(SYS_getsockname, listener, &address, &length), "getsockname");
    for (char next = 0; write(to_client, &address, length) > 0 && read(to_client, &next, 1) == 1;) {
        std::vector<int> sockets(ways.size());
        for (int& fd : sockets) fd = static_cast<int>(checked(call(SYS_accept4, listener), "accept"));
        exchange(sockets);
    }
    usersmc::inside(usersmc::lifetime::before_exit);
    _exit(0);
}

/// Returns whether lanes carried enough.
bool call_server(int to_server) {
    std::size_t on_lanes = 0;
    for (int round = 0;; ++round) {
        sockaddr_in address{};
        checked(read(to_server, &address, sizeof address) - 1, "the server");
        if (round == most_rounds || (round >= least_rounds && on_lanes >= stream_size)) break;
        checked(write(to_server, "", 1), "write");
        std::vector<int> sockets(ways.size());
        for (int& fd : sockets)
            checked(call(SYS_connect, fd = open_socket(), &address, sizeof address), "connect");
        on_lanes += exchange(sockets);
    }
    std::printf("%zu bytes came on lanes\n", on_lanes);
    return on_lanes >= stream_size;
}

}  // namespace

int main() {
    std::string directory = std::filesystem::temp_directory_path() / "usersmc-races-XXXXXX";
    checked(mkdtemp(directory.data()) != nullptr ? setenv("SMC_RUNDIR", directory.c_str(), 1) : -1,
            "mkdtemp");
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "socketpair");
    const pid_t server = fork();
    close(ends[server == 0 ? 0 : 1]);
    if (server == 0) serve(ends[1]);
    const bool had_lanes = call_server(ends[0]);
    close(ends[0]);
    int status = 0;
    waitpid(server, &status, 0);
    usersmc::inside(usersmc::lifetime::before_exit);
    std::filesystem::remove_all(directory);
    std::fflush(stdout);
    // As under the preloader, the control thread is still running.
    _exit(had_lanes && status == 0 ? 0 : 1);
}
