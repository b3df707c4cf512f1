#pragma once
#include <functional>

#include "netns/inventory.hpp"
#include "netns/pnet_table.hpp"

/// Which RDMA port a link uses. No I/O.
namespace usersmc::netns {

struct port_needs {
    enum class family : std::uint8_t { any, ipv4, ipv6 };
    /// The kinds of GID that will do. RoCEv2 is preferred.
    bool roce_v1 = true;
    bool roce_v2 = true;
    /// InfiniBand and iWARP will do too. Their links are set up through RDMA CM.
    bool connection_manager = false;
    /// The second end to choose asks for the first one's.
    std::optional<transport> only;
    /// Of the port's address, likewise.
    family address_family = family::any;
    /// The caller's own objection to a port that otherwise fits, such as the memlock limit; empty for none.
    std::function<std::string(const rdma_port&)> objection;
};

struct usable_port {
    rdma_port port;
    gid_entry gid;
    /// What RDMA CM binds and resolves. With RoCEv2 it is the GID.
    ip_address address;
    std::uint16_t vlan = 0;
    /// Empty for none.
    std::string pnet_id;
};

struct rejection {
    enum class cause : std::uint8_t {
        other_namespace,
        absent,
        other_interface,
        pnet_id_differs,
        transport,
        port_down,
        no_gid,
        objection,
    };
    /// `rxe0/1`.
    std::string port;
    cause why;
    std::string text;
};

struct choice {
    std::optional<usable_port> port;
    /// Every port that does not fit, and every device that the PNET table names in vain.
    std::vector<rejection> rejections;
    /// What concerns all devices, such as exclusive mode; often empty.
    std::string note;

    /// For a fallback's detail: `rxe0/1: port down; rxe1/1: PNET id differs (NET2, not NET1)`.
    [[nodiscard]] std::string explain() const;
};

/// The port's own entry in the table, else its interface's. Empty for none.
std::string pnet_id_of(const rdma_port& port, const inventory& seen, const pnet_table& pnets);

/// The port for a group's first link, for a connection from `local` through the interface `carrier`. If that
/// or an interface below it has a PNET id, any port with this id will do; otherwise only the interface's own.
choice choose_first(const inventory& seen, const pnet_table& pnets, int carrier, const ip_address& local,
                    const port_needs& needs);
/// Another port for a group that has a link on `used`: one with the same transport, kind of GID, address
/// family, VLAN and PNET id. With no id it must be in the same subnet, or it could lead to any network.
/// Another device is preferred to the same one's other port.
choice choose_alternate(const inventory& seen, const pnet_table& pnets, const usable_port& used,
                        const port_needs& needs);

}  // namespace usersmc::netns
