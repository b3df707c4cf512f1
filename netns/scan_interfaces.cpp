#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "netns/scan.hpp"

namespace usersmc::netns {
namespace {

std::optional<ip_address> address_in(byte_view value) noexcept {
    if (const auto v6 = read_as<in6_addr>(value)) return ip_address::from(*v6);
    if (const auto v4 = read_as<in_addr>(value)) return ip_address::from(*v4);
    return std::nullopt;
}

byte_view bytes_of(const ip_address& address) noexcept {
    return std::as_bytes(std::span{address.bytes}).last(address.is_v4() ? 4 : 16);
}

/// For other kinds IFLA_LINK means something else, such as a veth's far end.
bool is_stacked(std::string_view kind) noexcept {
    return kind == "vlan" || kind == "macvlan" || kind == "ipvlan" || kind == "ipoib";
}

void add_interface(const netlink_message& message, inventory& into) {
    const auto header = read_as<ifinfomsg>(message.payload);
    if (!header) return;
    const attributes fields = message.attributes_after<ifinfomsg>();
    const attributes details = fields.nested(IFLA_LINKINFO);
    const std::string kind = details.text(IFLA_INFO_KIND);

    interface link {
        .index = header->ifi_index, .name = fields.text(IFLA_IFNAME),
        .is_loopback = (header->ifi_flags & IFF_LOOPBACK) != 0,
        .master = fields.get<int>(IFLA_MASTER).value_or(0)
    };
    for (const std::byte part : fields.raw(IFLA_ADDRESS)) {
        link.hardware_address.push_back(std::to_integer<std::uint8_t>(part));
    }
    if (kind == "vlan")
        link.vlan = details.nested(IFLA_INFO_DATA).get<std::uint16_t>(IFLA_VLAN_ID).value_or(0);
    if (is_stacked(kind)) {
        link.lower_is_elsewhere = fields.get<int>(IFLA_LINK_NETNSID).has_value();
        if (!link.lower_is_elsewhere) link.lower = fields.get<int>(IFLA_LINK).value_or(0);
    }
    into.interfaces.push_back(std::move(link));
}

void add_address(const netlink_message& message, inventory& into) {
    const auto header = read_as<ifaddrmsg>(message.payload);
    if (!header || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6)) return;
    const attributes fields = message.attributes_after<ifaddrmsg>();
    // On a point-to-point link IFA_ADDRESS is the far end's.
    auto address = address_in(fields.raw(IFA_LOCAL));
    if (!address) address = address_in(fields.raw(IFA_ADDRESS));
    for (interface& link : into.interfaces) {
        if (address && link.index == static_cast<int>(header->ifa_index)) {
            link.addresses.push_back({*address, header->ifa_prefixlen});
        }
    }
}

}  // namespace

void scan_interfaces(device_source& source, inventory& into) {
    netlink_request links{RTM_GETLINK, netlink_request::scope::dump};
    links.header(ifinfomsg{}).put(IFLA_EXT_MASK, std::uint32_t{RTEXT_FILTER_SKIP_STATS});
    netlink_request addresses{RTM_GETADDR, netlink_request::scope::dump};
    addresses.header(ifaddrmsg{});

    int status = source.ask(NETLINK_ROUTE, links, [&](const auto& reply) { add_interface(reply, into); });
    if (status == 0) {
        status = source.ask(NETLINK_ROUTE, addresses, [&](const auto& reply) { add_address(reply, into); });
    }
    if (status < 0) into.problem = std::string{"netlink cannot list interfaces: "} + strerrordesc_np(-status);
}

std::optional<route> find_route(device_source& source, const ip_address& from, const ip_address& to) {
    const bool has_source = !from.is_unspecified() && from.is_v4() == to.is_v4();
    rtmsg header{};
    header.rtm_family = to.is_v4() ? AF_INET : AF_INET6;
    header.rtm_dst_len = bytes_of(to).size() * 8;
    header.rtm_src_len = has_source ? header.rtm_dst_len : 0;
    netlink_request request{RTM_GETROUTE, netlink_request::scope::one};
    request.header(header).put_raw(RTA_DST, bytes_of(to));
    if (has_source) request.put_raw(RTA_SRC, bytes_of(from));

    std::optional<route> found;
    source.ask(NETLINK_ROUTE, request, [&](const netlink_message& reply) {
        const attributes fields = reply.attributes_after<rtmsg>();
        found = route{.interface_index = fields.get<int>(RTA_OIF).value_or(0),
                      .is_local = read_as<rtmsg>(reply.payload).value_or(rtmsg{}).rtm_type == RTN_LOCAL,
                      .gateway = address_in(fields.raw(RTA_GATEWAY))};
        // An IPv4 route through an IPv6 gateway: a family, then the address.
        if (const byte_view via = fields.raw(RTA_VIA); via.size() > sizeof(sa_family_t)) {
            found->gateway = address_in(via.subspan(sizeof(sa_family_t)));
        }
    });
    return found;
}

}  // namespace usersmc::netns
