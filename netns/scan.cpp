#include "netns/scan.hpp"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

namespace usersmc::netns {
namespace {

constexpr int port_active = 4;
constexpr int highest_port = 2;

netlink_request rdma_request(int command, netlink_request::scope extent) {
    return {RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), extent};
}

struct device {
    rdma_port shared;
    std::uint64_t guid = 0;
};

std::vector<device> list_devices(device_source& source, inventory& into) {
    std::vector<device> devices;
    const auto add = [&](const netlink_message& reply) {
        const attributes fields{reply.payload};
        const std::string protocol = fields.text(RDMA_NLDEV_ATTR_DEV_PROTOCOL);
        const auto index = fields.get<std::uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX);
        rdma_port port{.device = fields.text(RDMA_NLDEV_ATTR_DEV_NAME), .device_index = index.value_or(0)};
        if (protocol == "iw") {
            port.kind = transport::iwarp;
        } else if (protocol == "ib" || protocol == "opa") {
            port.kind = transport::infiniband;
        } else if (protocol != "roce") {
            return;  // Such as usNIC and EFA, which have no reliable connections.
        }
        if (index)
            devices.push_back({port, fields.get<std::uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID).value_or(0)});
    };
    const int status =
        source.ask(NETLINK_RDMA, rdma_request(RDMA_NLDEV_CMD_GET, netlink_request::scope::dump), add);
    if (status == -EPROTONOSUPPORT) {
        into.problem = "the kernel has no RDMA driver loaded";
    } else if (status < 0) {
        into.problem = std::string{"netlink cannot list RDMA devices: "} + strerrordesc_np(-status);
    }
    return devices;
}

/// This namespace's addresses for which the port may have a GID.
std::vector<ip_address> addresses_above(const rdma_port& port, const inventory& seen) {
    std::vector<ip_address> addresses;
    if (port.kind != transport::roce || !port.active) return addresses;
    const auto leads_to_port = [&](const interface* lower) {
        return lower->index == port.interface_index || lower->lower_is_elsewhere;
    };
    for (const interface& link : seen.interfaces) {
        const auto stack = seen.stack_of(link.index);
        if (link.is_loopback || std::none_of(stack.begin(), stack.end(), leads_to_port)) continue;
        for (const ip_prefix& prefix : link.addresses) {
            if (!prefix.address.is_link_local()) addresses.push_back(prefix.address);
        }
    }
    return addresses;
}

std::vector<gid_entry> read_gids(device_source& source, const std::string& directory,
                                 std::vector<ip_address> unfound) {
    // A table may have 1024 slots, and the kernel fills the lowest free one. Departed containers leave longer
    // gaps, so the search goes on while an address is missing.
    constexpr int usual_gap = 32;
    std::vector<gid_entry> gids;
    for (int index = 0, gap = 0; gap < usual_gap || !unfound.empty(); ++index, ++gap) {
        const std::string slot = std::to_string(index);
        const auto text = source.read(directory + "gids/" + slot);
        gid_entry gid{.index = index};
        if (!text || inet_pton(AF_INET6, text->c_str(), gid.value.bytes.data()) != 1) break;
        // An empty InfiniBand slot still shows the subnet prefix.
        if (gid.value.bytes == ip_address{}.bytes ||
            text->ends_with("fe80:0000:0000:0000:0000:0000:0000:0000")) {
            continue;
        }
        gid.is_roce_v2 = source.read(directory + "gid_attrs/types/" + slot) == "RoCE v2";
        gid.interface_name = source.read(directory + "gid_attrs/ndevs/" + slot).value_or("");
        if (gid.is_roce_v2) std::erase(unfound, gid.value);
        gids.push_back(std::move(gid));
        gap = -1;
    }
    return gids;
}

/// The kernel names no interface for an InfiniBand port, but an IPoIB address ends in the port's GUID.
int ipoib_interface(const rdma_port& port, const inventory& seen) {
    constexpr std::size_t ipoib_address_size = 20;
    for (const interface& link : seen.interfaces) {
        if (link.hardware_address.size() != ipoib_address_size || port.gids.empty()) continue;
        const auto& gid = port.gids.front().value.bytes;
        const bool is_child = link.lower != 0 && link.lower != link.index;
        if (!is_child && std::equal(gid.end() - 8, gid.end(), link.hardware_address.end() - 8))
            return link.index;
    }
    return 0;
}

mac_address mac_of(const rdma_port& port, std::uint64_t guid, const inventory& seen) {
    mac_address mac{};
    const interface* link = seen.find_interface(port.interface_index);
    if (link != nullptr && link->hardware_address.size() == mac.size()) {
        std::copy_n(link->hardware_address.begin(), mac.size(), mac.begin());
    }
    if (mac != mac_address{}) return mac;

    // A port's first GID ends in its GUID, which on RoCE is the MAC in modified EUI-64 form.
    if (port.kind != transport::iwarp && !port.gids.empty() && port.gids.front().index == 0) {
        const auto& gid = port.gids.front().value.bytes;
        guid = 0;
        for (std::size_t at = 8; at < gid.size(); ++at) guid = guid << 8 | gid[at];
    }
    constexpr std::array shifts{56, 48, 40, 16, 8, 0};
    for (std::size_t at = 0; at < mac.size(); ++at) mac[at] = static_cast<std::uint8_t>(guid >> shifts[at]);
    mac[0] ^= 0x02;
    if (mac == mac_address{})
        mac = {0x02, 0, 0, 0, static_cast<std::uint8_t>(port.device_index), port.number};
    return mac;
}

/// Names in sysfs carry no namespace, so a GID's interface is only believed to be ours if more agrees.
std::optional<std::uint16_t> vlan_of(const gid_entry& gid, const rdma_port& port, const inventory& seen) {
    if (port.kind != transport::roce) return 0;
    if (const interface* link = seen.find_interface(gid.interface_name)) {
        const auto stack = seen.stack_of(link->index);
        const bool above_port = std::any_of(stack.begin(), stack.end(), [&](const interface* lower) {
            return lower->index == port.interface_index;
        });
        if (above_port || seen.owner_of(gid.value) == link) return seen.vlan_of(link->index);
    }
    const bool on_the_port_itself = gid.interface_name == port.gids.front().interface_name;
    return on_the_port_itself ? std::optional<std::uint16_t>{0} : std::nullopt;
}

void add_ports(device_source& source, const device& owner, inventory& into) {
    std::vector<rdma_port> ports;
    netlink_request request = rdma_request(RDMA_NLDEV_CMD_PORT_GET, netlink_request::scope::dump);
    request.put(RDMA_NLDEV_ATTR_DEV_INDEX, owner.shared.device_index);
    source.ask(NETLINK_RDMA, request, [&](const netlink_message& reply) {
        const attributes fields{reply.payload};
        const auto number = fields.get<std::uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(0);
        if (number == 0 || number > highest_port) return;
        rdma_port& port = ports.emplace_back(owner.shared);
        port.number = static_cast<std::uint8_t>(number);
        port.active = fields.get<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE) == port_active;
        port.interface_index = fields.get<int>(RDMA_NLDEV_ATTR_NDEV_INDEX).value_or(0);
        // The two ports of one adapter may differ, and only an InfiniBand port has a LID.
        if (port.kind != transport::iwarp) {
            port.kind = fields.raw(RDMA_NLDEV_ATTR_LID).empty() ? transport::roce : transport::infiniband;
        }
    });
    for (rdma_port& port : ports) {
        const std::string directory = port.device + "/ports/" + std::to_string(port.number) + '/';
        port.gids = read_gids(source, directory, addresses_above(port, into));
        if (port.gids.empty() && !source.read(directory + "state")) {
            into.problem = "/sys is not mounted for this namespace, so GIDs cannot be read";
        }
        if (port.kind == transport::infiniband) port.interface_index = ipoib_interface(port, into);
        for (gid_entry& gid : port.gids) gid.vlan = vlan_of(gid, port, into);
        port.mac = mac_of(port, owner.guid, into);
        into.ports.push_back(std::move(port));
    }
}

}  // namespace

inventory scan(device_source& source) {
    inventory seen{.net = source.net()};
    scan_interfaces(source, seen);
    source.ask(NETLINK_RDMA, rdma_request(RDMA_NLDEV_CMD_SYS_GET, netlink_request::scope::one),
               [&](const netlink_message& reply) {
                   seen.exclusive =
                       attributes{reply.payload}.get<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE) == 0;
               });
    for (const device& owner : list_devices(source, seen)) add_ports(source, owner, seen);
    return seen;
}

}  // namespace usersmc::netns
