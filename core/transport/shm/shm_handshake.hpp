#pragma once
#include "core/transport/shm/shm_fabric.hpp"

namespace usersmc::shm {

/// The SMC-D exchange. A GID is a namespace cookie, the link id is the group's, and the token is the slot.
class shm_fabric::handshake final : public fabric_handshake {
public:
    handshake(shm_fabric& owner, clc_exchange& exchange) noexcept : owner_{owner}, exchange_{exchange} {}
    ~handshake() override;

    bool fill_proposal(clc::proposal& proposal) override;
    void on_proposal(const clc::proposal& proposal) override;
    void on_accept(const clc::message& accept) override;
    void on_confirm(const clc::message& confirm) override;
    void on_decline() override;

private:
    bool within_memory_cap();
    bool find_slot(net_cookie peer_net);
    [[nodiscard]] clc::smcd_parameters parameters(bool first_contact) const;
    void succeed();

    shm_fabric& owner_;
    clc_exchange& exchange_;
    /// Set while this exchange owns `slot_`.
    group_pointer group_;
    slot_id slot_ = 0;
};

}  // namespace usersmc::shm
