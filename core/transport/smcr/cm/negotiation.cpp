#include "core/transport/smcr/cm/negotiation.hpp"

namespace usersmc::cm {
namespace {

/// The locally administered bit is set, so no vendor will be given this one.
constexpr std::array<std::uint8_t, 3> own_oui{0x02, 'U', 'S'};
constexpr std::uint8_t can_use_cm = 0x01;
constexpr std::uint8_t wants_cm = 0x02;

}  // namespace

void add_offer(clc::proposal& proposal, netns::transport kind, config::rdma_cm_policy policy) noexcept {
    const bool wanted = kind != netns::transport::roce || policy == config::rdma_cm_policy::always;
    proposal.vendor.oui = own_oui;
    proposal.vendor.options[0] |= wanted ? can_use_cm | wants_cm : can_use_cm;
    proposal.vendor.options[1] = static_cast<std::uint8_t>(kind);
}

std::optional<offer> offer_in(const clc::proposal& proposal) noexcept {
    const auto& [oui, options] = proposal.vendor;
    if (oui != own_oui || (options[0] & can_use_cm) == 0) return std::nullopt;
    return offer{static_cast<netns::transport>(options[1]), (options[0] & wants_cm) != 0};
}

bool is_chosen(const offer& offered, config::rdma_cm_policy policy) noexcept {
    return offered.wanted || policy == config::rdma_cm_policy::always;
}

void mark_chosen(clc::first_contact_extension& terms) noexcept {
    terms.vendor_options[0] |= wants_cm;
}

bool is_marked(const clc::first_contact_extension& terms) noexcept {
    return (terms.vendor_options[0] & wants_cm) != 0;
}

}  // namespace usersmc::cm
