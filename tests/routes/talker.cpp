// Several threads connect and talk to an epoll loop, which hands each of them data that only the connection
// orders. With `fault=race` or `fault=overflow` it has a bug for a sanitizer to find.
#include <sys/epoll.h>

#include <array>
#include <thread>

#include "tests/native/kernel_view.hpp"
#include "tests/native/program.hpp"

using namespace testing;

namespace {

constexpr int clients = 3;
constexpr int connections_each = 4;
constexpr int rounds = 500;

struct peer {
    int fd;
    int served = 0;
};

void ask(const sockaddr_in& address, std::uint64_t& on_tcp) {
    for (int i = 0; i < connections_each; ++i) {
        const int fd = connect_to(address);
        for (int round = 0; round < rounds; ++round) {
            write_all(fd, &round, sizeof round);
            int answer = 0;
            read_all(fd, &answer, sizeof answer);
            if (answer != round) fail("answer");
        }
        on_tcp += kernel_byte_count(fd);
        close(fd);
    }
}

/// Nothing but epoll_ctl orders the making of a peer before its use.
void admit(int listener, int set) {
    for (int i = 0; i < clients * connections_each; ++i) {
        const int fd = checked(accept(listener, nullptr, nullptr), "accept");
        epoll_event event{EPOLLIN, {.ptr = new peer{fd}}};
        checked(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    }
}

void serve(int set) {
    for (int ended = 0; ended < clients * connections_each;) {
        epoll_event event{};
        checked(epoll_wait(set, &event, 1, -1), "epoll_wait");
        auto* const asking = static_cast<peer*>(event.data.ptr);
        int question = 0;
        if (recv(asking->fd, &question, sizeof question, MSG_WAITALL) > 0) {
            write_all(asking->fd, &asking->served, sizeof asking->served);
            ++asking->served;
        } else {
            epoll_ctl(set, EPOLL_CTL_DEL, asking->fd, nullptr);
            delete asking;
            ++ended;
        }
    }
}

void go_wrong(std::string_view fault, int listener) {
    const int fd = connect_to(ipv4("127.0.0.1", 7000));
    char* const volatile bytes = new char[4];
    if (fault == "overflow") {
        write_all(fd, "too long", 8);
        read_all(accept(listener, nullptr, nullptr), bytes, 8);
    } else {
        std::thread other{[&] { bytes[0] = 1; }};
        usleep(20'000);
        bytes[0] = 2;
        other.join();
    }
    delete[] bytes;
}

}  // namespace

int main(int /*count*/, char** words) {
    const sockaddr_in address = ipv4("127.0.0.1", 7000);
    const int listener = listen_on(address);
    if (const char* fault = arguments{words}.text("fault", nullptr)) {
        go_wrong(fault, listener);
        return 0;
    }
    const int set = checked(epoll_create1(0), "epoll_create1");
    std::array<std::uint64_t, clients> on_tcp{};
    std::array<std::thread, clients + 1> threads;
    for (int i = 0; i < clients; ++i) threads[i] = std::thread{ask, address, std::ref(on_tcp[i])};
    threads.back() = std::thread{admit, listener, set};
    serve(set);
    for (std::thread& each : threads) each.join();
    const bool is_all_on_tcp = on_tcp[0] >= std::uint64_t{2} * connections_each * rounds * sizeof(int);
    std::puts(is_all_on_tcp ? "on TCP" : "on lanes");
}
