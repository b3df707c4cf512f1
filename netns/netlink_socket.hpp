#pragma once
#include <vector>

#include "base/hidden_fd.hpp"
#include "netns/netlink_message.hpp"

namespace usersmc::netns {

/// A netlink socket in the namespace of the thread that made it. Nothing here waits: the kernel answers
/// inside the call that asks. Use one socket for requests and another for events.
class netlink_socket {
public:
    using datagram_handler = std::function<void(byte_view)>;

    /// If netlink or `protocol` is not to be had, every later call reports why.
    explicit netlink_socket(int protocol) noexcept;

    /// Calls `on_reply` for each answer. Returns 0 or a negative errno.
    int ask(const netlink_request& request, const message_handler& on_reply);
    /// Returns 0 or a negative errno.
    int subscribe(int group) noexcept;
    /// Calls `on_event` for everything queued. False if the kernel had to drop some events.
    bool drain(const datagram_handler& on_event);
    /// Readable when there are events; negative if the socket could not be made.
    [[nodiscard]] int fd() const noexcept { return fd_.get(); }

private:
    long receive(const datagram_handler& on_datagram);

    int open_error_ = 0;
    hidden_fd fd_;
    std::vector<std::byte> buffer_;
};

}  // namespace usersmc::netns
