#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"

namespace usersmc::netns {

using mac_address = std::array<std::uint8_t, 6>;

/// An interface's address with its subnet.
struct ip_prefix {
    ip_address address;
    /// In the address's own family: 24 for 192.0.2.1/24.
    std::uint8_t length = 0;

    [[nodiscard]] bool contains(const ip_address& other) const noexcept;
    bool operator==(const ip_prefix&) const = default;
};

struct interface {
    int index = 0;
    std::string name;
    /// Six bytes on Ethernet; twenty on IPoIB, ending in the port's GID.
    std::vector<std::uint8_t> hardware_address;
    bool is_loopback = false;
    std::uint16_t vlan = 0;
    /// What a VLAN, macvlan, ipvlan or IPoIB child is stacked on, or 0.
    int lower = 0;
    /// It is stacked on an interface of another namespace, as in a container.
    bool lower_is_elsewhere = false;
    /// Its bond or bridge, or 0.
    int master = 0;
    std::vector<ip_prefix> addresses;
};

enum class transport : std::uint8_t { roce, infiniband, iwarp };
/// `RoCE`, `InfiniBand` or `iWARP`.
std::string_view name_of(transport kind) noexcept;

struct gid_entry {
    /// In the port's table, as `sgid_index` wants it.
    int index = 0;
    ip_address value;
    /// Routable RoCE, whose GIDs are IP addresses. Otherwise RoCEv1, InfiniBand or iWARP.
    bool is_roce_v2 = false;
    /// The interface that it belongs to, which may be in another namespace.
    std::string interface_name;
    /// 0 for none; nothing if that interface cannot be seen from here.
    std::optional<std::uint16_t> vlan;
    bool operator==(const gid_entry&) const = default;
};

struct rdma_port {
    std::string device;
    /// The kernel's, as ibv_get_device_index gives it. A device that is plugged again gets a new one.
    std::uint32_t device_index = 0;
    std::uint8_t number = 1;
    transport kind = transport::roce;
    bool active = false;
    /// 0 if it has none in this namespace.
    int interface_index = 0;
    /// Never zero: made from the port's GUID where there is no Ethernet address to be seen.
    mac_address mac{};
    std::vector<gid_entry> gids;

    [[nodiscard]] bool is(const rdma_port& other) const noexcept {
        return device_index == other.device_index && number == other.number;
    }
    /// `rxe0/1`.
    [[nodiscard]] std::string label() const { return device + '/' + std::to_string(number); }
};

/// What one namespace can see at one moment.
struct inventory {
    net_cookie net = 0;
    /// `rdma system` is in exclusive mode, so other namespaces' devices are hidden.
    bool exclusive = false;
    std::vector<interface> interfaces;
    /// Ports 1 and 2 of each device.
    std::vector<rdma_port> ports;
    /// Why the lists may be incomplete, or empty.
    std::string problem;

    /// Each of these returns null if there is none.
    [[nodiscard]] const interface* find_interface(int index) const noexcept;
    [[nodiscard]] const interface* find_interface(std::string_view name) const noexcept;
    [[nodiscard]] const interface* owner_of(const ip_address& address) const noexcept;
    [[nodiscard]] const rdma_port* find_port(std::string_view device, int number) const noexcept;

    /// Whether `other` is in the subnet of our address `own`. Every network has link-local addresses, so
    /// those never are.
    [[nodiscard]] bool is_in_subnet_of(const ip_address& own, const ip_address& other) const noexcept;

    /// The interface, and then all that it rests on: a VLAN's parent, a bond's members, and so on down.
    [[nodiscard]] std::vector<const interface*> stack_of(int index) const;
    /// The topmost VLAN id in that stack, or 0.
    [[nodiscard]] std::uint16_t vlan_of(int index) const;
};

}  // namespace usersmc::netns
