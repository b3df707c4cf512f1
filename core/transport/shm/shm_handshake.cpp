#include "core/transport/shm/shm_handshake.hpp"

#include "core/transport/shm/shm_stream.hpp"

namespace usersmc::shm {
namespace {

constexpr std::string_view shortage = "no memory or descriptor for the link group";

diag::reason what_is_short() noexcept {
    return hidden_fd::current_allowance().spare <= 0 ? diag::reason::no_descriptors : diag::reason::memory;
}

}  // namespace

shm_fabric::handshake::~handshake() {
    if (!group_) return;
    // The client may have confirmed already, and learns here that nobody will come.
    group_->slot_at(slot_).ends[group_->identity().side].left.store(connection_end::has_left);
    group_->wake_peer(slot_, std::uint64_t{1} << control_bell);
    group_->part(slot_, std::nullopt, std::nullopt);
}

bool shm_fabric::handshake::within_memory_cap() {
    if (owner_.services_.budget.has_room(memory_for_connection())) return true;
    exchange_.decline(diag::reason::memory_cap, "this process's rings have reached SMC_MEMORY");
    return false;
}

bool shm_fabric::handshake::fill_proposal(clc::proposal& proposal) {
    proposal.v1_modes = clc::offer::smcd;
    proposal.v1_ism.gid = exchange_.connection_flow().net;
    return within_memory_cap();
}

void shm_fabric::handshake::on_proposal(const clc::proposal& proposal) {
    if (!within_memory_cap()) return;
    if (!find_slot(proposal.v1_ism.gid)) return exchange_.decline(what_is_short(), shortage);
    exchange_.send(clc::smcd_accept{parameters(!group_->is_complete())});
}

bool shm_fabric::handshake::find_slot(net_cookie peer_net) {
    const group_identity wanted{exchange_.peer_key(), role::server, 0, exchange_.connection_flow().net,
                                peer_net};
    const auto take_slot = [&](const group_pointer& group) {
        const auto slot = group ? group->allocate_slot() : std::nullopt;
        if (slot) std::tie(group_, slot_) = std::pair{group, *slot};
        return slot.has_value();
    };
    for (const group_pointer& group : owner_.groups_) {
        const group_identity& has = group->identity();
        const bool matches = has.peer_key == wanted.peer_key && has.side == wanted.side &&
                             has.net == wanted.net && has.peer_net == wanted.peer_net;
        if (matches && take_slot(group)) return true;
    }
    return take_slot(owner_.open_group(wanted));
}

void shm_fabric::handshake::on_accept(const clc::message& accept) {
    const auto* offered = std::get_if<clc::smcd_accept>(&accept);
    if (offered == nullptr)
        return exchange_.decline(diag::reason::mode_unsupported, "the Accept is not SMC-D");
    const group_pointer group = owner_.find(exchange_.peer_key(), role::client, offered->link_id);
    if (!group || !group->is_complete()) return exchange_.decline(what_is_short(), shortage);
    if (group->identity().net != exchange_.connection_flow().net || offered->token >= max_slots ||
        !group->claim_slot(static_cast<slot_id>(offered->token))) {
        return exchange_.decline(diag::reason::peer_protocol_error,
                                 "the Accept names a slot that we cannot use");
    }
    group_ = group;
    slot_ = static_cast<slot_id>(offered->token);
    exchange_.send(clc::smcd_confirm{parameters(offered->first_contact)});
    succeed();
}

void shm_fabric::handshake::on_confirm(const clc::message& confirm) {
    const auto* echoed = std::get_if<clc::smcd_confirm>(&confirm);
    if (echoed == nullptr || echoed->token != slot_ || echoed->link_id != group_->identity().id) {
        return exchange_.decline(diag::reason::peer_protocol_error, "the Confirm does not match the Accept");
    }
    if (group_->is_complete()) return succeed();
    owner_.close(*group_);
    exchange_.decline(what_is_short(), shortage);
}

void shm_fabric::handshake::on_decline() {
    if (!group_) return;
    group_->cancel(slot_);
    // A client that could not set the group up never will; the next connection gets a new one.
    if (!group_->is_complete()) owner_.close(*group_);
    group_.reset();
}

clc::smcd_parameters shm_fabric::handshake::parameters(bool first_contact) const {
    return {.protocol = clc::version::v1,
            .first_contact = first_contact,
            .gid = group_->identity().net,
            .token = slot_,
            .size_code = clc::size_code_for(group_->own_rings().ring_size()),
            .link_id = group_->identity().id};
}

void shm_fabric::handshake::succeed() {
    auto lanes = std::make_unique<shm_stream>(group_, slot_, exchange_.own_end());
    const std::uint32_t id = std::exchange(group_, nullptr)->identity().id;
    exchange_.succeed(std::move(lanes), id);
}

}  // namespace usersmc::shm
