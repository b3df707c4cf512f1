#include "core/transport/smcr/verbs/reach.hpp"

#include <bit>

namespace usersmc::verbs {
namespace {

using diag::reason;
using ipv4_bytes = std::array<std::uint8_t, 4>;

std::span<const netns::ip_prefix> subnets_beside(const netns::inventory& seen, const ip_address& local) {
    const netns::interface* owner = seen.owner_of(local);
    if (owner == nullptr) return {};
    return owner->addresses;
}

ipv4_bytes mask_of(std::uint8_t length) noexcept {
    return std::bit_cast<ipv4_bytes>(htonl(length == 0 ? 0 : ~0U << (32 - length)));
}

bool matches(const netns::ip_prefix& own, const ip_address& peer, const clc::prefix_area& client) {
    if (own.address.is_v4() != peer.is_v4()) return false;
    if (!peer.is_v4()) {
        return std::any_of(client.ipv6.begin(), client.ipv6.end(), [&](const clc::ipv6_prefix& theirs) {
            return theirs.length == own.length && own.contains(ip_address{theirs.address});
        });
    }
    if (client.ipv4_prefix_length != own.length) return false;
    // The RFC's client sends its mask, and Linux's its network address.
    const bool is_mask = client.ipv4_subnet == mask_of(own.length);
    return own.contains(is_mask ? peer : ip_address::from(std::bit_cast<in_addr>(client.ipv4_subnet)));
}

}  // namespace

clc::prefix_area prefixes_of(const netns::inventory& seen, const ip_address& local) {
    clc::prefix_area area;
    for (const netns::ip_prefix& own : subnets_beside(seen, local)) {
        if (local.is_v4() && own.address == local) {
            area.ipv4_prefix_length = own.length;
            area.ipv4_subnet =
                std::bit_cast<ipv4_bytes>(local.v4().s_addr & std::bit_cast<in_addr_t>(mask_of(own.length)));
        } else if (!local.is_v4() && !own.address.is_v4() && !own.address.is_link_local()) {
            area.ipv6.push_back({own.address.bytes, own.length});
        }
    }
    return area;
}

bool shares_subnet(const netns::inventory& seen, const flow& ends, const clc::prefix_area& client,
                   link::refusal& why_not) {
    for (const netns::ip_prefix& own : subnets_beside(seen, ends.local.address)) {
        if (matches(own, ends.peer.address, client)) return true;
    }
    why_not = {reason::different_prefix, "SMC-R v1 is not routed, and the client is in another subnet"};
    return false;
}

bool has_routed_path(netns::device_table& table, const netns::usable_port& port, const wire::gid& server,
                     link::refusal& why_not) {
    const auto route = table.route_to(port.address, ip_address{server});
    if (route && route->gateway) return true;
    const std::string name{to_text(ip_address{server}).view()};
    why_not =
        route ? link::refusal{reason::no_indirect, name + " is on our link, but reaches us through a gateway"}
              : link::refusal{reason::no_route, "no route to " + name};
    return false;
}

}  // namespace usersmc::verbs
