#include "netns/choice.hpp"

#include <algorithm>

#include "netns/gid_choice.hpp"

namespace usersmc::netns {
namespace {

using cause = rejection::cause;

/// What a link's port must match, beyond the caller's needs.
struct wanted {
    std::string pnet_id;
    ip_address local;
    std::uint16_t vlan = 0;
    bool same_subnet = false;
};

std::string id_or_none(const std::string& id) {
    return id.empty() ? "none" : id;
}

std::string pnet_id_of_stack(int index, const inventory& seen, const pnet_table& pnets) {
    for (const interface* link : seen.stack_of(index)) {
        if (const std::string_view id = pnets.id_of_interface(link->name); !id.empty())
            return std::string{id};
    }
    return {};
}

/// Whether the interface rests on the port. In a container its lower end is out of sight, but the kernel then
/// gives the port a GID for each of its addresses.
bool carries(const rdma_port& port, int carrier, const inventory& seen) {
    for (const interface* link : seen.stack_of(carrier)) {
        if (link->index == port.interface_index) return true;
        for (const gid_entry& gid : port.gids) {
            if (link->lower_is_elsewhere && gid.interface_name == link->name &&
                seen.owner_of(gid.value) == link) {
                return true;
            }
        }
    }
    return false;
}

class chooser {
public:
    chooser(const inventory& seen, const pnet_table& pnets, const port_needs& needs, wanted want)
        : seen_{seen}, pnets_{pnets}, needs_{needs}, want_{std::move(want)} {}

    void reject(const rdma_port& port, cause why, std::string text) {
        result_.rejections.push_back({port.label(), why, std::move(text)});
    }

    /// False, with the port rejected, unless it has the wanted id.
    bool has_id(const rdma_port& port) {
        const std::string id = pnet_id_of(port, seen_, pnets_);
        if (id == want_.pnet_id) return true;
        reject(port, cause::pnet_id_differs,
               "PNET id differs (" + id_or_none(id) + ", not " + id_or_none(want_.pnet_id) + ')');
        return false;
    }

    /// The first port that fits is taken, unless a later one is `preferred` and it was not.
    void consider(const rdma_port& port, bool preferred) {
        if (port.kind != transport::roce && !needs_.connection_manager) {
            return reject(port, cause::transport,
                          std::string{name_of(port.kind)} + " needs usersmc at both ends");
        }
        if (needs_.only && port.kind != *needs_.only) {
            return reject(port, cause::transport, "not " + std::string{name_of(*needs_.only)});
        }
        if (!port.active) return reject(port, cause::port_down, "port down");
        std::optional<usable_port> usable = choose_gid(port, seen_, want_.local, want_.vlan, needs_);
        if (!usable) return reject(port, cause::no_gid, missing_gid(port));
        if (want_.same_subnet && !seen_.is_in_subnet_of(want_.local, usable->address)) {
            return reject(port, cause::other_interface, "in another subnet, and with no PNET id");
        }
        if (std::string text = needs_.objection ? needs_.objection(port) : ""; !text.empty()) {
            return reject(port, cause::objection, std::move(text));
        }
        if (result_.port && (have_preferred_ || !preferred)) return;
        usable->pnet_id = pnet_id_of(port, seen_, pnets_);
        result_.port = std::move(usable);
        have_preferred_ = preferred;
    }

    choice finish() && {
        for (const pnet_entry& entry : pnets_.entries()) {
            if (entry.device.empty() || entry.id != want_.pnet_id) continue;
            const auto is_visible = [&](const rdma_port& port) {
                return entry.names(port.device, port.number);
            };
            if (std::any_of(seen_.ports.begin(), seen_.ports.end(), is_visible)) continue;
            reject({.device = entry.device, .number = entry.port},
                   seen_.exclusive ? cause::other_namespace : cause::absent,
                   seen_.exclusive ? "absent or in another namespace" : "no such device or port");
        }
        result_.note = seen_.problem;
        if (result_.note.empty() && seen_.exclusive) {
            result_.note = "RDMA is in exclusive mode, which hides the devices of another namespace";
        }
        if (result_.note.empty() && seen_.ports.empty()) result_.note = "there is no RDMA device";
        return std::move(result_);
    }

private:
    [[nodiscard]] std::string missing_gid(const rdma_port& port) const {
        std::string text =
            port.kind == transport::roce ? "no GID" : "no GID with an IP address in this namespace";
        if (port.kind == transport::roce && needs_.roce_v1 != needs_.roce_v2) {
            text += needs_.roce_v1 ? " for RoCEv1" : " for RoCEv2";
        }
        if (needs_.address_family != port_needs::family::any) {
            text += needs_.address_family == port_needs::family::ipv4 ? " on IPv4" : " on IPv6";
        }
        return want_.vlan == 0 ? text : text + " in VLAN " + std::to_string(want_.vlan);
    }

    const inventory& seen_;
    const pnet_table& pnets_;
    const port_needs& needs_;
    wanted want_;
    choice result_;
    bool have_preferred_ = false;
};

bool is_on_loopback(const rdma_port& port, const inventory& seen) {
    const interface* link = seen.find_interface(port.interface_index);
    return link != nullptr && link->is_loopback;
}

}  // namespace

std::string choice::explain() const {
    std::string text = note;
    for (const rejection& each : rejections)
        text += (text.empty() ? "" : "; ") + each.port + ": " + each.text;
    return text;
}

std::string pnet_id_of(const rdma_port& port, const inventory& seen, const pnet_table& pnets) {
    std::string_view id = pnets.id_of_port(port.device, port.number);
    const interface* link = seen.find_interface(port.interface_index);
    if (id.empty() && link != nullptr) id = pnets.id_of_interface(link->name);
    return std::string{id};
}

choice choose_first(const inventory& seen, const pnet_table& pnets, int carrier, const ip_address& local,
                    const port_needs& needs) {
    const std::string id = pnet_id_of_stack(carrier, seen, pnets);
    const interface* link = seen.find_interface(carrier);
    const std::string name = link != nullptr ? link->name : "the connection's interface";
    chooser ports{seen, pnets, needs, {id, local, seen.vlan_of(carrier)}};
    for (const rdma_port& port : seen.ports) {
        const bool is_own = carries(port, carrier, seen);
        if (id.empty() && !is_own) {
            const bool is_here = port.interface_index != 0;
            ports.reject(port, is_here ? cause::other_interface : cause::other_namespace,
                         (is_here ? "not on " + name + ", which"
                                  : "its interface is in another namespace, and " + name) +
                             " has no PNET id");
        } else if (id.empty() || (is_own && pnet_id_of(port, seen, pnets).empty()) || ports.has_id(port)) {
            ports.consider(port, is_own);
        }
    }
    choice result = std::move(ports).finish();
    if (result.port && !id.empty()) result.port->pnet_id = id;
    return result;
}

choice choose_alternate(const inventory& seen, const pnet_table& pnets, const usable_port& used,
                        const port_needs& needs) {
    port_needs alike = needs;
    alike.only = used.port.kind;
    alike.connection_manager = true;
    alike.roce_v2 = used.gid.is_roce_v2;
    alike.roce_v1 = !used.gid.is_roce_v2;
    alike.address_family = used.address.is_v4() ? port_needs::family::ipv4 : port_needs::family::ipv6;
    chooser ports{seen, pnets, alike, {used.pnet_id, used.address, used.vlan, used.pnet_id.empty()}};
    for (const rdma_port& port : seen.ports) {
        if (port.is(used.port) || !ports.has_id(port)) continue;
        if (used.pnet_id.empty() && port.interface_index == 0 && used.port.interface_index != 0) {
            ports.reject(port, cause::other_namespace, "its interface is in another namespace");
        } else if (used.pnet_id.empty() && is_on_loopback(port, seen) && !is_on_loopback(used.port, seen)) {
            ports.reject(port, cause::other_interface, "on the loopback interface");
        } else {
            ports.consider(port, port.device_index != used.port.device_index);
        }
    }
    return std::move(ports).finish();
}

}  // namespace usersmc::netns
