#include "netns/device_source.hpp"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/sys.hpp"
#include "netns/netlink_socket.hpp"

namespace usersmc::netns {
namespace {

/// RDMA_NL_GROUP_NOTIFY, from Linux 6.12.
constexpr int rdma_monitor_group = 4;
constexpr int kernel_uevent_group = 1;

template <class... Args>
hidden_fd open_hidden(long call, Args... args) noexcept {
    return hidden_fd::open([&] { return sys::call(call, args...); });
}

class kernel_source final : public device_source {
public:
    kernel_source() {
        for (const int group : {RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR}) {
            route_events_.subscribe(group);
        }
        rdma_events_.subscribe(rdma_monitor_group);
        // Older kernels, and a device that changes namespace, announce themselves only with uevents.
        uevents_.subscribe(kernel_uevent_group);
        for (const int member : {route_events_.fd(), rdma_events_.fd(), uevents_.fd(), alarm_.get()}) {
            const epoll_event wanted{.events = EPOLLIN};
            sys::call(SYS_epoll_ctl, events_.get(), EPOLL_CTL_ADD, member, &wanted);
        }
    }

    [[nodiscard]] net_cookie net() const override { return net_cookie_of(route_.fd()); }

    int ask(int protocol, const netlink_request& request, const message_handler& on_reply) override {
        return (protocol == NETLINK_RDMA ? rdma_ : route_).ask(request, on_reply);
    }

    std::optional<std::string> read(const std::string& path) override {
        const std::string name = "/sys/class/infiniband/" + path;
        std::array<char, 128> buffer{};
        const descriptor_guard guard;
        const long file = sys::call(SYS_openat, AT_FDCWD, name.c_str(), O_RDONLY | O_CLOEXEC);
        if (file < 0) return std::nullopt;
        const long size = sys::call(SYS_read, file, buffer.data(), buffer.size());
        sys::close(static_cast<int>(file));
        if (size < 0) return std::nullopt;
        return std::string{buffer.begin(), std::find(buffer.begin(), buffer.begin() + size, '\n')};
    }

    [[nodiscard]] int fd() const override { return events_.get(); }

    bool drain(const event_handler& on_event) override {
        std::uint64_t rings = 0;
        bool look_again = sys::call(SYS_read, alarm_.get(), &rings, sizeof rings) > 0;
        const auto empty = [&](netlink_socket& socket, int protocol) {
            if (!socket.drain([&](byte_view datagram) { on_event(protocol, datagram); })) look_again = true;
        };
        empty(route_events_, NETLINK_ROUTE);
        empty(rdma_events_, NETLINK_RDMA);
        empty(uevents_, NETLINK_KOBJECT_UEVENT);
        return look_again;
    }

    void set_alarm(duration delay) override {
        const itimerspec once{.it_value = to_timespec(delay)};
        sys::call(SYS_timerfd_settime, alarm_.get(), 0, &once, nullptr);
    }

private:
    netlink_socket route_{NETLINK_ROUTE};
    netlink_socket rdma_{NETLINK_RDMA};
    netlink_socket route_events_{NETLINK_ROUTE};
    netlink_socket rdma_events_{NETLINK_RDMA};
    netlink_socket uevents_{NETLINK_KOBJECT_UEVENT};
    hidden_fd alarm_ = open_hidden(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    hidden_fd events_ = open_hidden(SYS_epoll_create1, EPOLL_CLOEXEC);
};

}  // namespace

std::unique_ptr<device_source> kernel_devices() {
    return std::make_unique<kernel_source>();
}

}  // namespace usersmc::netns
