#include "netns/gid_choice.hpp"

#include <algorithm>

namespace usersmc::netns {
namespace {

enum class fit { none, host_only, link_local, ipv6, ipv4, same_subnet, same_address };

fit fit_of(const ip_address& address, const inventory& seen, const ip_address& local,
           port_needs::family family) {
    if (family != port_needs::family::any && address.is_v4() != (family == port_needs::family::ipv4)) {
        return fit::none;
    }
    if (address == local) return fit::same_address;
    if (seen.is_in_subnet_of(local, address)) return fit::same_subnet;
    if (address.is_v4()) return address.bytes[12] == IN_LOOPBACKNET ? fit::host_only : fit::ipv4;
    if (address == ip_address::from(in6addr_loopback)) return fit::host_only;
    return address.is_link_local() ? fit::link_local : fit::ipv6;
}

/// Those of the port's interface and of the interfaces stacked on it.
std::vector<ip_address> addresses_on(const rdma_port& port, const inventory& seen) {
    std::vector<ip_address> addresses;
    const interface* own = seen.find_interface(port.interface_index);
    for (const interface& link : seen.interfaces) {
        const auto stack = seen.stack_of(link.index);
        if (std::find(stack.begin(), stack.end(), own) == stack.end()) continue;
        for (const ip_prefix& prefix : link.addresses) {
            // RDMA CM would need its interface too.
            if (!prefix.address.is_link_local()) addresses.push_back(prefix.address);
        }
    }
    return addresses;
}

/// A RoCE peer sends to the MAC that it is told, and a macvlan has one of its own.
void take_mac_of_gid(usable_port& chosen, const inventory& seen) {
    const interface* link = seen.owner_of(chosen.address);
    if (link == nullptr || link->is_loopback || link->name != chosen.gid.interface_name) return;
    if (link->hardware_address.size() == chosen.port.mac.size())
        std::copy(link->hardware_address.begin(), link->hardware_address.end(), chosen.port.mac.begin());
}

}  // namespace

std::optional<usable_port> choose_gid(const rdma_port& port, const inventory& seen, const ip_address& local,
                                      std::uint16_t vlan, const port_needs& needs) {
    std::optional<usable_port> best;
    std::pair<bool, fit> best_rank{};
    const auto consider = [&](const gid_entry& gid, const ip_address& address) {
        const std::pair rank{gid.is_roce_v2, fit_of(address, seen, local, needs.address_family)};
        if (rank.second == fit::none || rank <= best_rank) return;
        best_rank = rank;
        best = usable_port{.port = port, .gid = gid, .address = address, .vlan = vlan};
    };
    if (port.kind == transport::roce) {
        for (const gid_entry& gid : port.gids) {
            if ((gid.is_roce_v2 ? needs.roce_v2 : needs.roce_v1) && gid.vlan == vlan)
                consider(gid, gid.value);
        }
        if (best) take_mac_of_gid(*best, seen);
    } else if (!port.gids.empty()) {
        for (const ip_address& address : addresses_on(port, seen)) {
            if (seen.vlan_of(seen.owner_of(address)->index) == vlan) consider(port.gids.front(), address);
        }
    }
    return best;
}

}  // namespace usersmc::netns
