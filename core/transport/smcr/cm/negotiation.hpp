#pragma once
#include "core/config/settings.hpp"
#include "core/wire/clc.hpp"
#include "netns/choice.hpp"

/// How two usersmc ends agree on RDMA CM, in CLC's vendor options.
namespace usersmc::cm {

/// What a Proposal says.
struct offer {
    netns::transport kind = netns::transport::roce;
    /// The client will have nothing else. Otherwise the server may still ask for it.
    bool wanted = false;
};

void add_offer(clc::proposal& proposal, netns::transport kind, config::rdma_cm_policy policy) noexcept;
/// Nothing if the client cannot use RDMA CM.
std::optional<offer> offer_in(const clc::proposal& proposal) noexcept;
/// The server's decision.
bool is_chosen(const offer& offered, config::rdma_cm_policy policy) noexcept;

/// In a first contact's Accept.
void mark_chosen(clc::first_contact_extension& terms) noexcept;
bool is_marked(const clc::first_contact_extension& terms) noexcept;

}  // namespace usersmc::cm
