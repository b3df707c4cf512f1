// Uses a connection before any constructor has run, in main, and after main.
#include <poll.h>
#include <sys/epoll.h>

#include <array>

#include "tests/native/program.hpp"

namespace {
using namespace testing;

int near = -1;
int far = -1;
int set = -1;

void relay(std::string_view text) {
    std::array<char, 32> buffer{};
    for (int trip = 0; trip < 200; ++trip) {
        write_all(near, text.data(), text.size());
        pollfd readable{far, POLLIN, 0};
        epoll_event event{};
        if (poll(&readable, 1, -1) != 1 || epoll_wait(set, &event, 1, -1) != 1) fail("waiting");
        read_all(far, buffer.data(), text.size());
    }
    write_all(1, buffer.data(), text.size());
}

void first(int, char**, char**) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    const int listener = listen_on(address);
    checked(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &length), "getsockname");
    near = connect_to(address);
    far = checked(accept(listener, nullptr, nullptr), "accept");
    close(listener);
    set = checked(epoll_create1(0), "epoll_create1");
    epoll_event event{.events = EPOLLIN};
    checked(epoll_ctl(set, EPOLL_CTL_ADD, far, &event), "epoll_ctl");
    relay("before ");
}

[[gnu::section(".preinit_array"), gnu::used]] const auto run_first = first;

[[gnu::destructor]] void last() {
    relay("after");
}

}  // namespace

int main() {
    relay("during ");
}
