#include "core/negotiate/clc_machine.hpp"

#include "core/config/settings.hpp"

namespace usersmc {

bool clc_machine::begin(bool on_shared_memory) {
    using config::fabric_choice;
    if (config::current().fabric == (on_shared_memory ? fabric_choice::rdma : fabric_choice::shm)) {
        decline(diag::reason::fabric_mismatch,
                peer_.key == 0     ? "SMC_FABRIC=shm, and the peer does not share our run directory"
                : on_shared_memory ? "the client offers only shm"
                                   : "the client offers only rdma");
        return false;
    }
    handshake_ = (on_shared_memory ? fabrics_.shared_memory() : fabrics_.rdma()).begin(*this);
    return true;
}

void clc_machine::propose(bool peer_wants_rdma) {
    using config::fabric_choice;
    is_client_ = true;
    const fabric_choice choice = config::current().fabric;
    const bool is_shared =
        choice == fabric_choice::shm || (choice == fabric_choice::automatic && !peer_wants_rdma);
    clc::proposal proposal;
    if (begin(is_shared && peer_.key != 0) && handshake_->fill_proposal(proposal)) send(proposal);
}

void clc_machine::receive(const clc::message& message) {
    const auto* proposal = std::get_if<clc::proposal>(&message);
    if (std::holds_alternative<clc::decline>(message)) {
        if (handshake_) handshake_->on_decline();
    } else if (proposal != nullptr && !handshake_ && !is_client_) {
        const bool offers_memory = clc::has_smcd(proposal->v1_modes) || clc::has_smcd(proposal->v2_modes);
        if (begin(offers_memory && peer_.key != 0)) handshake_->on_proposal(*proposal);
    } else if (!std::exchange(awaits_answer_, false)) {
        decline(diag::reason::peer_protocol_error, "a CLC message out of turn");
    } else if (is_client_) {
        handshake_->on_accept(message);
    } else {
        handshake_->on_confirm(message);
    }
}

std::uint8_t clc_machine::traffic_class() const noexcept {
    const std::lock_guard guard{end_};
    return end_.socket.traffic_class(ends_.local.address.is_v4());
}

void clc_machine::send(const clc::message& message) {
    awaits_answer_ = !is_client_ || std::holds_alternative<clc::proposal>(message);
    carrier_.transmit(message);
}

void clc_machine::succeed(std::unique_ptr<stream> lanes, std::uint32_t link_group) {
    carrier_.agreed(std::move(lanes), link_group);
}

}  // namespace usersmc
