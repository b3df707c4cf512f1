// Prints what a program sees of TCP_SAVE_SYN and TCP_SAVED_SYN, for each way of setting the first. Of each
// setting's two connections, the server asks one as it accepts it, and the other after their round trips.
//
// lanes=1  the round trips must reach a lane
#include <optional>

#include "tests/pairing/pairing.hpp"

namespace pairing {
namespace {

struct setting {
    std::optional<int> before_listen;
    std::optional<int> after_listen;
};

// 2 saves the link-layer header too, and 3 is refused.
constexpr std::array<setting, 8> settings{{{}, {1, {}}, {{}, 1}, {2, {}}, {{}, 2}, {1, 0}, {{}, 0}, {{}, 3}}};

void set_saving(int fd, std::optional<int> value) {
    if (!value) return;
    const int status = setsockopt(fd, IPPROTO_TCP, TCP_SAVE_SYN, &*value, sizeof(int));
    std::printf("set to %d: error %d\n", *value, status < 0 ? errno : 0);
}

void show_saving(const char* whose, int fd) {
    int value = -1;
    socklen_t length = sizeof value;
    checked(getsockopt(fd, IPPROTO_TCP, TCP_SAVE_SYN, &value, &length), "TCP_SAVE_SYN");
    std::printf("%s saves: %d\n", whose, value);
}

/// Too little room leaves the SYN in place, and enough takes it away.
void show_syn(int fd) {
    show_saving("the accepted socket", fd);
    sockaddr_in peer{};
    socklen_t peer_length = sizeof peer;
    checked(getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &peer_length), "getpeername");
    for (const socklen_t room : {8, 256, 256}) {
        std::array<char, 256> syn{};
        socklen_t length = room;
        const int error = getsockopt(fd, IPPROTO_TCP, TCP_SAVED_SYN, syn.data(), &length) < 0 ? errno : 0;
        const std::array<std::uint16_t, 2> ports{peer.sin_port, htons(server_port)};
        const auto* found = static_cast<const char*>(memmem(syn.data(), syn.size(), &ports, sizeof ports));
        std::printf("room %u: error %d, length %u, ports at %td\n", room, error, length,
                    found != nullptr ? found - syn.data() : -1);
    }
}

void serve_setting(const place& server, const setting& one) {
    const int listener = server.bound_socket();
    set_saving(listener, one.before_listen);
    checked(listen(listener, 1), "listen");
    set_saving(listener, one.after_listen);
    show_saving("the listener", listener);
    std::puts("ready");
    std::fflush(stdout);
    for (const bool at_once : {true, false}) {
        const int fd = accept_from(listener);
        if (at_once) show_syn(fd);
        pong(fd);
        show_syn(fd);
        close(fd);
    }
    close(listener);
}

}  // namespace

void saved_syn(const arguments& given, bool is_client) {
    if (!is_client) {
        for (const setting& one : settings) serve_setting(server_of(given), one);
        return;
    }
    const bool wants_lane = given.number("lanes", 0) != 0;
    for (int connection = 0; connection < 2; ++connection) {
        const int fd = server_of(given).connection();
        if (ping(fd, wants_lane) != wants_lane) fail("no lane");
        show_saving("the client", fd);
        close(fd);
    }
}

}  // namespace pairing
