#pragma once
#include "netns/choice.hpp"

namespace usersmc::netns {

/// The port's GID and address that best suit a connection from `local` on `vlan`: that very address, else one
/// in its subnet, else IPv4, else IPv6, and a link-local or loopback one last. `pnet_id` is left empty.
std::optional<usable_port> choose_gid(const rdma_port& port, const inventory& seen, const ip_address& local,
                                      std::uint16_t vlan, const port_needs& needs);

}  // namespace usersmc::netns
