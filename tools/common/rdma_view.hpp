#pragma once
#include <string>

#include "netns/choice.hpp"

namespace usersmc::tools {

/// What the library would see when it looks for an RDMA port.
struct rdma_view {
    netns::inventory seen;
    netns::pnet_table pnets;

    /// The calling thread's.
    static rdma_view of_this_namespace();
};

/// `0000:3b:00.0`; empty for a software device.
std::string pci_address_of(const std::string& device);

}  // namespace usersmc::tools
