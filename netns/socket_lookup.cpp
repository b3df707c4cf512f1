#include "netns/socket_lookup.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>

#include "netns/netlink_socket.hpp"

namespace usersmc::netns {
namespace {

void store(const ip_address& address, std::span<__be32, 4> words) noexcept {
    if (address.is_v4()) {
        words[0] = address.v4().s_addr;
    } else {
        std::memcpy(words.data(), address.bytes.data(), address.bytes.size());
    }
}

endpoint load(int family, std::span<const __be32, 4> words, __be16 port) noexcept {
    ip_address address = ip_address::from(in_addr{words[0]});
    if (family == AF_INET6) std::memcpy(address.bytes.data(), words.data(), address.bytes.size());
    return {address, ntohs(port)};
}

}  // namespace

std::optional<uid_t> tcp_socket_owner(const flow& ends) {
    // AF_INET also finds an AF_INET6 socket with v4-mapped addresses.
    inet_diag_req_v2 query{};
    query.sdiag_family = ends.local.address.is_v4() ? AF_INET : AF_INET6;
    query.sdiag_protocol = IPPROTO_TCP;
    query.idiag_states = ~(1U << TCP_LISTEN);
    query.id.idiag_sport = htons(ends.local.port);
    query.id.idiag_dport = htons(ends.peer.port);
    store(ends.local.address, query.id.idiag_src);
    store(ends.peer.address, query.id.idiag_dst);
    std::ranges::fill(query.id.idiag_cookie, INET_DIAG_NOCOOKIE);

    // The hash look-up needs the interface of a link-local socket; a dump, filtered by the ports, does not.
    const bool scoped = ends.local.address.is_link_local() || ends.peer.address.is_link_local();
    netlink_request request{SOCK_DIAG_BY_FAMILY,
                            scoped ? netlink_request::scope::dump : netlink_request::scope::one};

    std::optional<uid_t> owner;
    int matches = 0;
    netlink_socket{NETLINK_SOCK_DIAG}.ask(request.header(query), [&](const netlink_message& reply) {
        const auto found = read_as<inet_diag_msg>(reply.payload);
        // With no such connection the kernel answers with the port's listener.
        if (!found || found->idiag_state == TCP_LISTEN || found->idiag_inode == 0) return;
        if (load(found->idiag_family, found->id.idiag_src, found->id.idiag_sport) != ends.local) return;
        if (load(found->idiag_family, found->id.idiag_dst, found->id.idiag_dport) != ends.peer) return;
        owner = found->idiag_uid;
        ++matches;
    });
    return matches == 1 ? owner : std::nullopt;
}

std::uint32_t unix_peer_of(std::uint32_t inode) {
    const unix_diag_req query{.sdiag_family = AF_UNIX,
                              .udiag_ino = inode,
                              .udiag_show = UDIAG_SHOW_PEER,
                              .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    netlink_request request{SOCK_DIAG_BY_FAMILY, netlink_request::scope::one};
    std::uint32_t peer = 0;
    netlink_socket{NETLINK_SOCK_DIAG}.ask(request.header(query), [&](const netlink_message& reply) {
        peer = reply.attributes_after<unix_diag_msg>().get<std::uint32_t>(UNIX_DIAG_PEER).value_or(0);
    });
    return peer;
}

}  // namespace usersmc::netns
