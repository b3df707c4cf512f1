#include "tests/unit/netns/fake_kernel.hpp"

#include <arpa/inet.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>

#include <utility>

namespace usersmc::testing {
namespace {

using netns::netlink_request;

netlink_request message(int type = NLMSG_MIN_TYPE) {
    return {type, netlink_request::scope::one};
}

netns::byte_view with_terminator(const std::string& text) {
    return std::as_bytes(std::span{text.c_str(), text.size() + 1});
}

netlink_request describe(const fake_link& link) {
    netlink_request reply = message(RTM_NEWLINK);
    reply.header(
        ifinfomsg{.ifi_index = link.index, .ifi_flags = link.name == "lo" ? unsigned{IFF_LOOPBACK} : 0U});
    std::vector<std::uint8_t> address = link.hardware_address;
    if (address.empty()) address = {2, 0, 0, 0, 0, static_cast<std::uint8_t>(link.index)};
    reply.put_raw(IFLA_IFNAME, with_terminator(link.name))
        .put_raw(IFLA_ADDRESS, std::as_bytes(std::span{address}));
    if (link.lower != 0) reply.put(IFLA_LINK, link.lower);
    if (link.lower_is_elsewhere) reply.put(IFLA_LINK_NETNSID, 0);
    if (link.master != 0) reply.put(IFLA_MASTER, link.master);
    netlink_request details = message();
    details.put_raw(IFLA_INFO_KIND, with_terminator(link.kind));
    details.put_raw(IFLA_INFO_DATA, message().put(IFLA_VLAN_ID, link.vlan).view().payload);
    reply.put_raw(IFLA_LINKINFO, details.view().payload);
    return reply;
}

netlink_request describe(const fake_link& link, const std::string& prefix) {
    const ip_address address = ip(prefix.substr(0, prefix.find('/')));
    netlink_request reply = message(RTM_NEWADDR);
    reply.header(ifaddrmsg{.ifa_family = static_cast<__u8>(address.is_v4() ? AF_INET : AF_INET6),
                           .ifa_prefixlen = static_cast<__u8>(std::stoi(prefix.substr(prefix.find('/') + 1))),
                           .ifa_index = static_cast<__u32>(link.index)});
    reply.put_raw(IFA_ADDRESS, std::as_bytes(std::span{address.bytes}).last(address.is_v4() ? 4 : 16));
    return reply;
}

std::optional<std::string> read_port(const fake_port& port, const std::string& name) {
    constexpr int table_size = 64;
    if (name == "state") return port.active ? "4: ACTIVE" : "1: DOWN";
    const int slot = std::stoi(name.substr(name.rfind('/') + 1));
    const auto gid = port.gids.find(slot);
    if (gid == port.gids.end()) {
        if (slot >= table_size || !name.starts_with("gids/")) return std::nullopt;
        return "0000:0000:0000:0000:0000:0000:0000:0000";
    }
    if (name.starts_with("gid_attrs/types/")) return gid->second.type;
    if (name.starts_with("gid_attrs/ndevs/")) return gid->second.interface;
    return (ip(gid->second.value).is_v4() ? "::ffff:" : "") + gid->second.value;
}

}  // namespace

ip_address ip(const std::string& text) {
    in_addr v4{};
    in6_addr v6{};
    if (inet_pton(AF_INET, text.c_str(), &v4) == 1) return ip_address::from(v4);
    if (inet_pton(AF_INET6, text.c_str(), &v6) != 1) throw std::invalid_argument{text};
    return ip_address::from(v6);
}

void fake_kernel::announce_link() {
    const netlink_request event = describe(links.front());
    events_.emplace_back(NETLINK_ROUTE, std::string{reinterpret_cast<const char*>(event.bytes().data()),
                                                    event.bytes().size()});
}

void fake_kernel::announce_uevent(const std::string& action, const std::string& subsystem) {
    events_.emplace_back(NETLINK_KOBJECT_UEVENT,
                         action + "@/devices/x" + '\0' + "SUBSYSTEM=" + subsystem + '\0');
}

void fake_kernel::ring_alarm() {
    rung_ = std::exchange(alarm_is_set, false);
}

bool fake_kernel::drain(const event_handler& on_event) {
    for (const auto& [protocol, bytes] : std::exchange(events_, {}))
        on_event(protocol, std::as_bytes(std::span{bytes}));
    return std::exchange(rung_, false) || std::exchange(lost_events, false);
}

int fake_kernel::ask(int protocol, const netlink_request& request, const netns::message_handler& on_reply) {
    if (protocol == NETLINK_ROUTE) {
        answer_route(request.view().type, on_reply);
        return 0;
    }
    if (rdma_error == 0) answer_rdma(request.view(), on_reply);
    return rdma_error;
}

void fake_kernel::answer_route(int type, const netns::message_handler& on_reply) const {
    if (type == RTM_GETROUTE) {
        const rtmsg header{.rtm_type = static_cast<__u8>(route_is_local ? RTN_LOCAL : RTN_UNICAST)};
        return on_reply(message(RTM_NEWROUTE).header(header).put(RTA_OIF, route_interface).view());
    }
    for (const fake_link& link : links) {
        if (type == RTM_GETLINK) on_reply(describe(link).view());
        for (const std::string& prefix : link.addresses) {
            if (type == RTM_GETADDR) on_reply(describe(link, prefix).view());
        }
    }
}

void fake_kernel::answer_rdma(const netns::netlink_message& request,
                              const netns::message_handler& on_reply) const {
    const int command = RDMA_NL_GET_OP(request.type);
    if (command == RDMA_NLDEV_CMD_SYS_GET) {
        return on_reply(
            message().put(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, static_cast<std::uint8_t>(!exclusive)).view());
    }
    const auto asked = netns::attributes{request.payload}.get<std::uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX);
    for (const fake_device& device : devices) {
        if (command == RDMA_NLDEV_CMD_GET) {
            netlink_request reply = message();
            reply.put(RDMA_NLDEV_ATTR_DEV_INDEX, device.index);
            reply.put_raw(RDMA_NLDEV_ATTR_DEV_NAME, with_terminator(device.name));
            on_reply(reply.put_raw(RDMA_NLDEV_ATTR_DEV_PROTOCOL, with_terminator(device.protocol)).view());
        }
        for (std::uint32_t number = 1; asked == device.index && number <= device.ports.size(); ++number) {
            const fake_port& port = device.ports[number - 1];
            netlink_request reply = message();
            reply.put(RDMA_NLDEV_ATTR_PORT_INDEX, number);
            reply.put(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<std::uint8_t>(port.active ? 4 : 1));
            if (port.interface != 0) reply.put(RDMA_NLDEV_ATTR_NDEV_INDEX, port.interface);
            if (device.protocol == "ib") reply.put(RDMA_NLDEV_ATTR_LID, 12U);
            on_reply(reply.view());
        }
    }
}

std::optional<std::string> fake_kernel::read(const std::string& path) {
    for (const fake_device& device : devices) {
        for (std::size_t number = 1; has_sysfs && number <= device.ports.size(); ++number) {
            const std::string directory = device.name + "/ports/" + std::to_string(number) + '/';
            if (path.starts_with(directory))
                return read_port(device.ports[number - 1], path.substr(directory.size()));
        }
    }
    return std::nullopt;
}

}  // namespace usersmc::testing
