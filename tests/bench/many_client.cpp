// Keeps one checked echo in flight on each of many connections to echo_server, until it is killed. It prints
// "setup" once they are made, and then a JSON line with the count of echoes for each line of its input.
// usage: many_client address=A port=N connections=N [size=1000]
#include <sys/epoll.h>

#include <array>
#include <vector>

#include "tests/native/program.hpp"

int main(int, char** argv) {
    using namespace testing;
    const arguments given{argv};
    allow_many_descriptors();
    const sockaddr_in server = ipv4(given.text("address", "127.0.0.1"), given.number("port", 7000));
    const int set = checked(epoll_create1(0), "epoll_create1");
    const auto watch = [set](int fd) {
        epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
        checked(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    };
    std::vector<int> connections(given.number("connections", 1));
    for (int& fd : connections) watch(fd = connect_to(server));
    watch(STDIN_FILENO);

    std::vector<char> request(given.number("size", 1000), 'x');
    std::vector<char> reply(request.size());
    const auto request_of = [&](int fd) {
        std::memcpy(request.data(), &fd, sizeof fd);
        return request.data();
    };
    for (const int fd : connections) write_all(fd, request_of(fd), request.size());
    std::puts("setup");
    std::fflush(stdout);

    std::array<epoll_event, 256> events{};
    for (long count = 0;;) {
        const int ready = checked(epoll_wait(set, events.data(), events.size(), -1), "epoll_wait");
        for (int index = 0; index < ready; ++index) {
            const int fd = events[index].data.fd;
            if (fd == STDIN_FILENO) {
                read_all(fd, reply.data(), 1);
                std::printf("{\"count\": %ld, \"nanoseconds\": %ld}\n", count, now());
                std::fflush(stdout);
                continue;
            }
            read_all(fd, reply.data(), reply.size());
            if (std::memcmp(reply.data(), request_of(fd), reply.size()) != 0)
                fail("the reply differs from the request");
            write_all(fd, request.data(), request.size());
            ++count;
        }
    }
}
