#pragma once
#include "netns/device_source.hpp"
#include "netns/inventory.hpp"

namespace usersmc::netns {

/// How this namespace reaches an address.
struct route {
    int interface_index = 0;
    /// The address is one of this namespace's own.
    bool is_local = false;
    /// Nothing if the address is on the link.
    std::optional<ip_address> gateway;
};

inventory scan(device_source& source);
/// Fills in `interfaces`, and `problem` if it fails.
void scan_interfaces(device_source& source, inventory& into);
/// `from` may be unspecified. Nothing if there is no route.
std::optional<route> find_route(device_source& source, const ip_address& from, const ip_address& to);

}  // namespace usersmc::netns
