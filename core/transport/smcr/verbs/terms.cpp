#include "core/transport/smcr/verbs/terms.hpp"

#include <sys/utsname.h>

#include "base/sys.hpp"
#include "core/config/settings.hpp"
#include "core/config/ueid.hpp"
#include "core/transport/smcr/cm/negotiation.hpp"

namespace usersmc::verbs {
namespace {

using diag::reason;

constexpr std::uint8_t most_connections = 255;
constexpr std::uint8_t least_connections = 16;
constexpr std::uint8_t most_links = 2;

bool refuse(link::refusal& why_not, reason why, const char* detail) {
    why_not = {why, detail};
    return false;
}

/// The operator's list; with none, the one that every usersmc end shares.
wire::bounded_list<clc::name, 8> own_eids() {
    wire::bounded_list<clc::name, 8> names;
    const config::ueid_list listed = config::ueid_list::load();
    for (const auto& id : listed.ids()) names.push_back(clc::name::of(id.view()));
    if (names.empty()) names.push_back(clc::name::of("USERSMC"));
    return names;
}

netns::port_needs::family family_of(const wire::gid& gid) noexcept {
    return ip_address{gid}.is_v4() ? netns::port_needs::family::ipv4 : netns::port_needs::family::ipv6;
}

agreement with_cm_if_chosen(agreement terms, const clc::proposal& proposal) {
    const std::optional<cm::offer> offered = cm::offer_in(proposal);
    if (!offered || !cm::is_chosen(*offered, config::current().rdma_cm)) return terms;
    terms.needs.connection_manager = true;
    terms.needs.only = offered->kind;
    cm::mark_chosen(terms.extension);
    return terms;
}

clc::name host_name() noexcept {
    utsname system{};
    sys::call(SYS_uname, &system);
    return clc::name::of(system.nodename);
}

bool has_sound_limits(std::uint8_t release, std::uint8_t connections, std::uint8_t links,
                      link::refusal& why_not) {
    if (release == 0) return true;
    if (connections < least_connections) {
        return refuse(why_not, reason::max_connections_error,
                      "the peer allows under 16 connections in a group");
    }
    return links > 0 || refuse(why_not, reason::max_links_error, "the peer allows no link in a group");
}

}  // namespace

void add_v1_offer(clc::proposal& proposal, const netns::usable_port& port, const clc::prefix_area& subnets) {
    proposal.v1_modes = clc::offer::smcr;
    proposal.mac = port.port.mac;
    proposal.gid = port.gid.value.bytes;
    proposal.prefixes = subnets;
    // In Linux's form, whose gap before the prefixes the RFC allows: tshark cannot read one without it.
    if (proposal.v2_modes == clc::offer::none) proposal.protocol = wire::version::v1;
}

void add_v2_offer(clc::proposal& proposal, const netns::usable_port& port) {
    proposal.mac = port.port.mac;
    proposal.v2_modes = clc::offer::smcr;
    proposal.v2.roce_gid = port.address.bytes;
    proposal.v2.max_connections = most_connections;
    proposal.v2.max_links = most_links;
    proposal.v2.user_eids = own_eids();
}

std::optional<agreement> answer_offer(const clc::proposal& proposal, link::refusal& why_not) {
    refuse(why_not, reason::fabric_mismatch, "the peer does not offer SMC-R");
    const clc::v2_offer& offer = proposal.v2;
    const bool only_v1 = config::current().version == config::version_policy::v1;
    if (only_v1)
        refuse(why_not, reason::version_mismatch, "SMC_VERSION=1, and the peer does not offer SMC-R v1");
    if (!only_v1 && clc::has_smcr(proposal.v2_modes) &&
        has_sound_limits(offer.release, offer.max_connections, offer.max_links, why_not)) {
        for (const clc::name& eid : own_eids()) {
            if (!offer.user_eids.contains(eid)) continue;
            const agreement terms{.eid = eid,
                                  .peer_gid = offer.roce_gid,
                                  .needs = {.roce_v1 = false, .address_family = family_of(offer.roce_gid)},
                                  .extension = {.release = std::min<std::uint8_t>(offer.release, 1),
                                                .host_name = host_name(),
                                                .max_connections = offer.max_connections,
                                                .max_links = std::min(offer.max_links, most_links)}};
            return with_cm_if_chosen(terms, proposal);
        }
        refuse(why_not, reason::no_device, "the two ends share no EID (smcr ueid)");
    }
    if (!clc::has_smcr(proposal.v1_modes)) return std::nullopt;
    return agreement{.protocol = wire::version::v1,
                     .peer_gid = proposal.gid,
                     .needs = {.address_family = family_of(proposal.gid)}};
}

bool is_sound(const clc::smcr_parameters& peer, link::refusal& why_not) {
    if (peer.element_index == 0)
        return refuse(why_not, reason::peer_protocol_error, "an RMB element index of 0");
    // Only a first contact's MTU is used.
    if (peer.first_contact && !wire::is_valid(peer.mtu)) {
        return refuse(why_not, reason::peer_protocol_error, "an MTU that does not exist");
    }
    return true;
}

bool is_as_offered(const clc::smcr_accept& accept, link::refusal& why_not) {
    if (accept.protocol == wire::version::v1) return true;
    if (!own_eids().contains(accept.eid))
        return refuse(why_not, reason::no_ueid, "an EID that we did not offer");
    if (!accept.first_contact) return true;
    const clc::first_contact_extension& terms = accept.extension;
    if (terms.release > 1)
        return refuse(why_not, reason::release_mismatch, "a release that we did not offer");
    if (terms.release > 0 && terms.max_links > most_links) {
        return refuse(why_not, reason::max_links_error, "more links than we offered");
    }
    return has_sound_limits(terms.release, terms.max_connections, terms.max_links, why_not);
}

clc::first_contact_extension echo_of(const clc::first_contact_extension& server) {
    return {.direct = server.direct,
            .release = server.release,
            .host_name = host_name(),
            .max_connections = server.max_connections,
            .max_links = server.max_links};
}

bool is_echo(const clc::first_contact_extension& client, const clc::first_contact_extension& server,
             link::refusal& why_not) {
    if (client.release != server.release)
        return refuse(why_not, reason::release_mismatch, "the release changed");
    if (server.release == 0) return true;
    if (client.max_connections != server.max_connections) {
        return refuse(why_not, reason::max_connections_error, "the limit on connections changed");
    }
    return client.max_links == server.max_links ||
           refuse(why_not, reason::max_links_error, "the limit on links changed");
}

link::group_terms terms_of(const clc::smcr_parameters& peer) {
    if (peer.protocol == wire::version::v1) return {};
    if (peer.extension.release == 0) return {.direct = peer.extension.direct};
    return {peer.extension.max_links, peer.extension.max_connections, peer.extension.direct};
}

}  // namespace usersmc::verbs
