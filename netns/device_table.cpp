#include "netns/device_table.hpp"

#include <linux/netlink.h>

#include "base/random.hpp"

namespace usersmc::netns {
namespace {

/// The kernel announces an address before its GID exists, and a device's departure before it is unlisted.
constexpr duration settling_time = 200ms;

bool matters(int protocol, byte_view datagram) noexcept {
    const std::string_view text{reinterpret_cast<const char*>(datagram.data()), datagram.size()};
    return protocol != NETLINK_KOBJECT_UEVENT || text.find("SUBSYSTEM=infiniband") != std::string_view::npos;
}

const rdma_port* find(const inventory& seen, const rdma_port& port) noexcept {
    const auto found = std::find_if(seen.ports.begin(), seen.ports.end(),
                                    [&](const rdma_port& other) { return other.is(port); });
    return found == seen.ports.end() ? nullptr : &*found;
}

std::vector<port_change> differences(const inventory& before, const inventory& after) {
    using kind = port_change::kind;
    std::vector<port_change> changes;
    for (const rdma_port& port : before.ports) {
        if (find(after, port) == nullptr) changes.push_back({kind::removed, port});
    }
    for (const rdma_port& port : after.ports) {
        const rdma_port* old = find(before, port);
        if (old == nullptr) {
            changes.push_back({kind::added, port});
        } else if (old->active != port.active) {
            changes.push_back({port.active ? kind::up : kind::down, port});
        } else if (old->gids != port.gids || old->mac != port.mac) {
            changes.push_back({kind::readdressed, port});
        }
    }
    return changes;
}

}  // namespace

device_table::device_table(std::unique_ptr<device_source> source) : source_{std::move(source)} {
    rescan();
}

std::vector<port_change> device_table::update() {
    bool announced = false;
    const bool look_again = source_->drain(
        [&](int protocol, byte_view datagram) { announced = announced || matters(protocol, datagram); });
    if (announced) source_->set_alarm(settling_time);
    return announced || look_again ? rescan() : std::vector<port_change>{};
}

std::vector<port_change> device_table::rescan() {
    inventory fresh = scan(*source_);
    std::vector<port_change> changes = differences(current_, fresh);
    current_ = std::move(fresh);
    if (!current_.ports.empty() && peer_id_ == decltype(peer_id_){}) {
        const std::uint64_t instance = random_word();
        const mac_address& mac = current_.ports.front().mac;
        std::memcpy(peer_id_.data(), &instance, 2);
        std::copy(mac.begin(), mac.end(), peer_id_.begin() + 2);
    }
    return changes;
}

choice device_table::choose(const flow& ends, const pnet_table& pnets, const port_needs& needs) {
    if (ends.net != current_.net) {
        choice none{.note = "the socket belongs to another namespace than the process"};
        for (const rdma_port& port : current_.ports) {
            none.rejections.push_back({port.label(), rejection::cause::other_namespace, "another namespace"});
        }
        return none;
    }
    const ip_address& local = ends.local.address;
    const auto path = route_to(local, ends.peer.address);
    const interface* owner = current_.owner_of(local);
    // Within a namespace everything is routed through lo, and a link-local route names no one interface.
    if (owner != nullptr && (!path || path->is_local || local.is_link_local())) {
        choice by_address = choose_first(current_, pnets, owner->index, local, needs);
        if (by_address.port || !path || !path->is_local) return by_address;
        choice by_route = choose_first(current_, pnets, path->interface_index, local, needs);
        return by_route.port ? by_route : by_address;
    }
    return choose_first(current_, pnets, path ? path->interface_index : 0, local, needs);
}

}  // namespace usersmc::netns
