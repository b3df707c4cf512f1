#include "netns/netlink_socket.hpp"

#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/sys.hpp"

namespace usersmc::netns {

netlink_socket::netlink_socket(int protocol) noexcept {
    long made = 0;
    fd_ = hidden_fd::open([&] {
        return made = sys::call(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    });
    if (!fd_) open_error_ = made < 0 ? static_cast<int>(made) : -EMFILE;
}

int netlink_socket::ask(const netlink_request& request, const message_handler& on_reply) {
    if (!fd_) return open_error_;
    const byte_view bytes = request.bytes();
    const long sent = sys::call(SYS_sendto, fd(), bytes.data(), bytes.size(), 0, nullptr, 0);
    if (sent < 0) return static_cast<int>(sent);

    // Read to the end of the queue, so that nothing is left to be taken for the next request's answer.
    std::optional<int> outcome;
    const message_handler sort = [&](const netlink_message& message) {
        if (message.type == NLMSG_ERROR || message.type == NLMSG_DONE) {
            outcome = outcome.value_or(read_as<int>(message.payload).value_or(0));
        } else if (message.type >= NLMSG_MIN_TYPE) {
            on_reply(message);
        }
    };
    long status = 0;
    while (status >= 0) status = receive([&](byte_view datagram) { for_each_message(datagram, sort); });
    return outcome.value_or(static_cast<int>(status));
}

int netlink_socket::subscribe(int group) noexcept {
    if (!fd_) return open_error_;
    // Multicasts skip a socket that has no port number yet.
    sockaddr_nl self{};
    socklen_t length = sizeof self;
    long status = sys::call(SYS_getsockname, fd(), &self, &length);
    if (status == 0 && self.nl_pid == 0) status = sys::call(SYS_bind, fd(), &self, length);
    if (status == 0) status = sys::set_option(fd(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, group);
    return static_cast<int>(status);
}

bool netlink_socket::drain(const datagram_handler& on_event) {
    if (!fd_) return true;
    bool complete = true;
    for (long status = 0; status >= 0 || status == -ENOBUFS;) {
        status = receive(on_event);
        complete = complete && status != -ENOBUFS;
    }
    return complete;
}

long netlink_socket::receive(const datagram_handler& on_datagram) {
    // The kernel packs a dump into datagrams as large as the largest read so far.
    constexpr long usual_size = 16384;
    const long waiting = sys::call(SYS_recvfrom, fd(), nullptr, 0, MSG_PEEK | MSG_TRUNC, nullptr, nullptr);
    if (waiting < 0) return waiting;
    buffer_.resize(std::max(waiting, usual_size));
    sockaddr_nl sender{};
    socklen_t length = sizeof sender;
    const long size = sys::call(SYS_recvfrom, fd(), buffer_.data(), buffer_.size(), 0, &sender, &length);
    const bool from_kernel = sender.nl_pid == 0;
    if (size > 0 && from_kernel) on_datagram(std::span{buffer_}.first(size));
    return size;
}

}  // namespace usersmc::netns
