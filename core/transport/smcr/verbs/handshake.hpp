#pragma once
#include "core/transport/smcr/verbs/groups.hpp"

namespace usersmc::verbs {

/// One connection's way into an SMC-R link group, at first contact or later.
class handshake final : public fabric_handshake {
public:
    handshake(groups& owner, clc_exchange& exchange) noexcept : groups_{owner}, exchange_{exchange} {}
    ~handshake() override;

    bool fill_proposal(clc::proposal& proposal) override;
    void on_proposal(const clc::proposal& proposal) override;
    void on_accept(const clc::message& accept) override;
    void on_confirm(const clc::message& confirm) override;

    /// Goes as far as its link group allows.
    void proceed();

private:
    /// What it waits for.
    enum class step : std::uint8_t { message, group, rmb_element, link, nothing };

    std::optional<netns::usable_port> choose_v1_port(netns::port_needs needs, link::refusal& why_not);
    [[nodiscard]] link_style style(bool through_cm) const noexcept;
    void join_or_found_group();
    void start_group(const link::address& peer, link::group_terms terms);
    bool take_element(std::optional<link::slot> where);
    bool bind(const clc::smcr_parameters& peer);
    void send_parameters();
    void finish();
    void wait_for(step next);
    void decline(const link::refusal& why);
    void leave();

    groups& groups_;
    clc_exchange& exchange_;
    step step_ = step::message;
    group_key key_;
    std::optional<netns::usable_port> port_;
    /// Client: what its v1 offer names, while `port_` is that of its v2 offer.
    std::optional<netns::usable_port> v1_port_;
    wire::gid peer_gid_{};
    bool first_contact_ = false;
    bool started_ = false;
    /// At first contact: what the Accept says, and the Confirm echoes.
    clc::first_contact_extension terms_;
    std::shared_ptr<group> group_;
    link::rmb_element* element_ = nullptr;
    std::shared_ptr<link::smc_connection> line_;
};

}  // namespace usersmc::verbs
