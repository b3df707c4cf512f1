#include "netns/socket_lookup.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <catch2/catch.hpp>

#include "base/hidden_fd.hpp"

using namespace usersmc;

namespace {

hidden_fd tcp_socket(int family) {
    return hidden_fd::open([&] { return socket(family, SOCK_STREAM, 0); });
}

socket_address address_of(const char* text, std::uint16_t port) {
    socket_address address;
    address.v6.sin6_port = htons(port);
    if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1) {
        address.any.sa_family = AF_INET;
    } else {
        REQUIRE(inet_pton(AF_INET6, text, &address.v6.sin6_addr) == 1);
        address.any.sa_family = AF_INET6;
    }
    return address;
}

}  // namespace

TEST_CASE("only a connected socket that a process holds has an owner") {
    const auto [listen_on, connect_to] = GENERATE(table<const char*, const char*>({
        {"127.0.0.1", "127.0.0.1"},
        {"::1", "::1"},
        {"::ffff:127.0.0.1", "127.0.0.1"},
        {"127.0.0.1", "::ffff:127.0.0.1"},
    }));
    CAPTURE(listen_on, connect_to);
    const socket_address server = address_of(listen_on, 0);
    const hidden_fd listener = tcp_socket(server.any.sa_family);
    REQUIRE(bind(listener.get(), &server.any, server.length) == 0);
    REQUIRE(listen(listener.get(), 1) == 0);
    const socket_address target = address_of(connect_to, endpoint::local_of(listener.get())->port);
    const hidden_fd client = tcp_socket(target.any.sa_family);
    REQUIRE(connect(client.get(), &target.any, target.length) == 0);

    const flow ours{0, *endpoint::local_of(client.get()), *endpoint::peer_of(client.get())};
    const flow mirrored{0, ours.peer, ours.local};
    CHECK(netns::tcp_socket_owner(ours) == geteuid());
    CHECK_FALSE(netns::tcp_socket_owner(mirrored));

    hidden_fd accepted = hidden_fd::open([&] { return accept(listener.get(), nullptr, nullptr); });
    CHECK(netns::tcp_socket_owner(mirrored) == geteuid());

    flow only_the_listener = mirrored;
    only_the_listener.peer.port = 1;
    CHECK_FALSE(netns::tcp_socket_owner(only_the_listener));

    accepted.reset();
    CHECK_FALSE(netns::tcp_socket_owner(mirrored));
}
