#pragma once
#include "core/transport/smcr/link/link_group.hpp"
#include "core/wire/clc.hpp"
#include "netns/choice.hpp"

/// What the two ends of an SMC-R handshake offer, agree and check. A `false` or nothing comes with `why_not`.
namespace usersmc::verbs {

/// The server's pick from a Proposal.
struct agreement {
    wire::version protocol = wire::version::v2;
    clc::name eid;
    wire::gid peer_gid{};
    /// What our port must be like to reach that GID.
    netns::port_needs needs;
    clc::first_contact_extension extension;
};

void add_v1_offer(clc::proposal& proposal, const netns::usable_port& port, const clc::prefix_area& subnets);
void add_v2_offer(clc::proposal& proposal, const netns::usable_port& port);
std::optional<agreement> answer_offer(const clc::proposal& proposal, link::refusal& why_not);

bool is_sound(const clc::smcr_parameters& peer, link::refusal& why_not);
bool is_as_offered(const clc::smcr_accept& accept, link::refusal& why_not);
/// The client's answer to the server's extension.
clc::first_contact_extension echo_of(const clc::first_contact_extension& server);
bool is_echo(const clc::first_contact_extension& client, const clc::first_contact_extension& server,
             link::refusal& why_not);
/// From a first contact's Accept or Confirm.
link::group_terms terms_of(const clc::smcr_parameters& peer);

}  // namespace usersmc::verbs
