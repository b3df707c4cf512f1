#pragma once
#include "core/transport/smcr/link/link_group.hpp"
#include "core/wire/clc.hpp"
#include "netns/device_table.hpp"

/// Whether a peer on another host is within reach: v1 stays inside a subnet, and v2 may be routed.
namespace usersmc::verbs {

/// For a v1 Proposal: the subnets of the interface that has `local`.
clc::prefix_area prefixes_of(const netns::inventory& seen, const ip_address& local);
/// Whether the interface of our end is in one of the client's subnets.
bool shares_subnet(const netns::inventory& seen, const flow& ends, const clc::prefix_area& client,
                   link::refusal& why_not);
/// For a v2 server that reaches us through a gateway: we must reach it through one too.
bool has_routed_path(netns::device_table& table, const netns::usable_port& port, const wire::gid& server,
                     link::refusal& why_not);

}  // namespace usersmc::verbs
