#pragma once
#include <memory>
#include <optional>
#include <string>

#include "base/address.hpp"
#include "base/clock.hpp"
#include "netns/netlink_message.hpp"

namespace usersmc::netns {

/// All that a device_table asks of the kernel, for one namespace. Tests supply a fake.
class device_source {
public:
    using event_handler = std::function<void(int protocol, byte_view datagram)>;
    virtual ~device_source() = default;

    [[nodiscard]] virtual net_cookie net() const = 0;
    /// `protocol` is NETLINK_ROUTE or NETLINK_RDMA. Returns 0 or a negative errno.
    virtual int ask(int protocol, const netlink_request& request, const message_handler& on_reply) = 0;
    /// The first line of a file under /sys/class/infiniband. Netlink does not list GIDs.
    virtual std::optional<std::string> read(const std::string& path) = 0;

    /// Readable when there are events or the alarm has rung; negative if events are not to be had.
    [[nodiscard]] virtual int fd() const = 0;
    /// Hands over the queued events. Returns true if some were lost or the alarm has rung.
    virtual bool drain(const event_handler& on_event) = 0;
    virtual void set_alarm(duration delay) = 0;
};

/// The calling thread's namespace. It stays that one whatever the thread does later, chroot included.
std::unique_ptr<device_source> kernel_devices();

}  // namespace usersmc::netns
