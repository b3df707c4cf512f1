#include "core/transport/smcr/verbs/handshake.hpp"

#include "core/config/settings.hpp"
#include "core/transport/af_smc/af_smc_stream.hpp"
#include "core/transport/smcr/cm/negotiation.hpp"
#include "core/transport/smcr/verbs/reach.hpp"
#include "core/transport/smcr/verbs/smcr_stream.hpp"
#include "core/transport/smcr/verbs/terms.hpp"

namespace usersmc::verbs {
namespace {

using diag::reason;

link::address link_of(const clc::smcr_parameters& peer) noexcept {
    return {peer.gid, peer.mac, peer.queue_pair, peer.initial_psn, peer.mtu};
}

}  // namespace

handshake::~handshake() {
    leave();
}

bool handshake::fill_proposal(clc::proposal& proposal) {
    const flow& ends = exchange_.connection_flow();
    link::refusal why_not;
    const bool may_use_cm = !exchange_.peer_is_kernel();
    if (config::current().version != config::version_policy::v1) {
        port_ = groups_.devices().choose(ends, {.roce_v1 = false, .connection_manager = may_use_cm}, why_not);
    }
    // A kernel with no EID speaks only v1.
    if (!port_ || exchange_.peer_is_kernel()) v1_port_ = choose_v1_port({}, why_not);
    if (!port_ && !v1_port_) {
        decline(why_not);
        return false;
    }
    const netns::device_table& table = groups_.devices().table(ends.net);
    proposal.peer = table.peer_id();
    if (port_) add_v2_offer(proposal, *port_);
    if (port_ && may_use_cm) cm::add_offer(proposal, port_->port.kind, config::current().rdma_cm);
    if (v1_port_) add_v1_offer(proposal, *v1_port_, prefixes_of(table.current(), ends.local.address));
    return true;
}

/// v1 runs on RoCEv1. Two usersmc ends can make do with RoCEv2, which is all that soft-RoCE has.
std::optional<netns::usable_port> handshake::choose_v1_port(netns::port_needs needs, link::refusal& why_not) {
    netns::port_needs roce_v1{.roce_v2 = false};
    auto port = groups_.devices().choose(exchange_.connection_flow(), roce_v1, why_not);
    if (port || exchange_.peer_is_kernel()) return port;
    return groups_.devices().choose(exchange_.connection_flow(), std::move(needs), why_not);
}

void handshake::on_proposal(const clc::proposal& proposal) {
    const flow& ends = exchange_.connection_flow();
    link::refusal why_not;
    const auto agreed = answer_offer(proposal, why_not);
    if (!agreed) return decline(why_not);
    const bool is_v1 = agreed->protocol == wire::version::v1;
    port_ = is_v1 ? choose_v1_port(agreed->needs, why_not)
                  : groups_.devices().choose(ends, agreed->needs, why_not);
    if (!port_) return decline(why_not);
    const bool must_share_subnet = is_v1 && exchange_.peer_key() == 0;
    if (must_share_subnet &&
        !shares_subnet(groups_.devices().table(ends.net).current(), ends, proposal.prefixes, why_not)) {
        return decline(why_not);
    }
    key_ = {ends.net, link::role::server, exchange_.peer_key(), proposal.peer, agreed->protocol, agreed->eid};
    peer_gid_ = agreed->peer_gid;
    terms_ = agreed->extension;
    wait_for(step::group);
    proceed();
}

link_style handshake::style(bool through_cm) const noexcept {
    return {through_cm, config::current().rdma_traffic_class.value_or(exchange_.traffic_class())};
}

/// Server. One first contact at a time: the others wait to see whether they can share its group.
void handshake::join_or_found_group() {
    const link_style wanted = style(cm::is_marked(terms_));
    auto found = groups_.find(key_, [&](group& each) {
        return !each.engine().is_full() && each.serves(*port_, peer_gid_, wanted);
    });
    if (found && found->engine().current() == phase::forming) return;
    first_contact_ = !found;
    link::refusal why_not;
    group_ = found ? found : groups_.open(key_, *port_, peer_gid_, wanted, why_not);
    if (!group_) return decline(why_not);
    if (first_contact_ && key_.protocol == wire::version::v2) {
        const auto route = groups_.devices().table(key_.net).route_to(port_->address, ip_address{peer_gid_});
        terms_.direct = !route || !route->gateway;
    }
    if (take_element(std::nullopt)) step_ = step::rmb_element;
}

void handshake::on_accept(const clc::message& message) {
    const auto* accept = std::get_if<clc::smcr_accept>(&message);
    if (accept == nullptr || group_)
        return decline({reason::mode_unsupported, "the Accept is not for SMC-R"});
    const bool is_v1 = accept->protocol == wire::version::v1;
    if (is_v1) port_ = v1_port_;
    if (!port_) return decline({reason::mode_unsupported, "a version that we did not offer"});
    link::refusal why_not;
    if (!is_sound(*accept, why_not) || !is_as_offered(*accept, why_not)) return decline(why_not);
    const bool is_routed = !is_v1 && accept->first_contact && !accept->extension.direct;
    if (is_routed && !has_routed_path(groups_.devices().table(exchange_.connection_flow().net), *port_,
                                      accept->gid, why_not)) {
        return decline(why_not);
    }
    key_ = {exchange_.connection_flow().net,
            link::role::client,
            exchange_.peer_key(),
            accept->peer,
            accept->protocol,
            accept->eid};
    first_contact_ = accept->first_contact;
    const link::address server = link_of(*accept);
    if (first_contact_) {
        const bool through_cm = cm::is_marked(accept->extension) && !exchange_.peer_is_kernel();
        if (!through_cm && port_->port.kind != netns::transport::roce) {
            return decline(
                {reason::mode_unsupported, "the server does not use RDMA CM, which our port needs"});
        }
        group_ = groups_.open(key_, *port_, accept->gid, style(through_cm), why_not);
        if (!group_) return decline(why_not);
        if (!take_element(std::nullopt)) return;
        terms_ = echo_of(accept->extension);
        group_->describe_peer(accept->extension);
        start_group(server, terms_of(*accept));
    } else {
        group_ = groups_.find(key_, [&](group& each) { return each.engine().find_link(server).has_value(); });
        if (!group_)
            return decline({reason::out_of_sync, "the server reuses a link group that we do not have"});
        if (!take_element(group_->engine().find_link(server))) return;
    }
    if (!bind(*accept)) return;
    wait_for(step::rmb_element);
    proceed();
}

void handshake::on_confirm(const clc::message& message) {
    const auto* confirm = std::get_if<clc::smcr_confirm>(&message);
    if (confirm == nullptr || !line_ || step_ != step::message || confirm->protocol != key_.protocol) {
        return decline({reason::mode_unsupported, "the Confirm does not match the Accept"});
    }
    link::refusal why_not;
    if (!is_sound(*confirm, why_not)) return decline(why_not);
    if (first_contact_) {
        if (confirm->protocol == wire::version::v2 && !is_echo(confirm->extension, terms_, why_not)) {
            return decline(why_not);
        }
        link::group_terms terms = terms_of(*confirm);
        terms.direct = terms_.direct;
        terms.client_gids = confirm->client_gids;
        group_->describe_peer(confirm->extension);
        start_group(link_of(*confirm), terms);
    }
    if (!bind(*confirm)) return;
    wait_for(step::link);
    proceed();
}

void handshake::start_group(const link::address& peer, link::group_terms terms) {
    terms.peer_is_kernel = exchange_.peer_is_kernel();
    group_->engine().start(peer, terms, clock_now());
    started_ = true;
}

bool handshake::take_element(std::optional<link::slot> where) {
    link::refusal why_not;
    element_ = group_->engine().take_element(where, why_not);
    if (element_ == nullptr) {
        decline(why_not);
        return false;
    }
    line_ = group_->lease(*element_);
    return true;
}

bool handshake::bind(const clc::smcr_parameters& peer) {
    const std::size_t size = clc::buffer_size(peer.size_code);
    const link::element theirs{link_of(peer),
                               {peer.rkey, peer.rmb_address},
                               (peer.element_index - 1U) * size,
                               size,
                               peer.alert_token};
    link::refusal why_not;
    group_->kick();
    if (group_->engine().bind(*element_, theirs, why_not)) return true;
    decline(why_not);
    return false;
}

void handshake::proceed() {
    if (step_ == step::group) join_or_found_group();
    if (step_ != step::rmb_element && step_ != step::link) return;
    link::link_group& engine = group_->engine();
    link::refusal why_not;
    const auto state = engine.state_of(*element_, why_not);
    if (state == link::link_group::element_state::failed) return decline(why_not);
    if (state == link::link_group::element_state::waiting) return;
    if (step_ == step::rmb_element) {
        if (started_ && engine.links()[0]->device->current() != link::queue_pair::state::ready) return;
        wait_for(key_.side == link::role::server ? step::message : step::link);
        send_parameters();
    }
    if (step_ == step::link && engine.current() == phase::ready) finish();
}

void handshake::send_parameters() {
    link::link_group& engine = group_->engine();
    const link::element own = engine.disclose(*element_);
    const clc::smcr_parameters parameters{.protocol = key_.protocol,
                                          .first_contact = first_contact_,
                                          .peer = groups_.devices().table(key_.net).peer_id(),
                                          .gid = own.link.gid,
                                          .mac = own.link.mac,
                                          .queue_pair = own.link.queue_pair,
                                          .rkey = own.buffer.key,
                                          .alert_token = own.token,
                                          .size_code = clc::size_code_for(own.size),
                                          .mtu = own.link.mtu,
                                          .rmb_address = own.buffer.address,
                                          .initial_psn = own.link.initial_psn,
                                          .eid = key_.eid,
                                          .extension = terms_};
    if (key_.side == link::role::server) return exchange_.send(clc::smcr_accept{parameters});
    clc::smcr_confirm confirm{parameters};
    if (first_contact_) confirm.client_gids = groups_.devices().gids_beside(key_.net, *port_);
    exchange_.send(confirm);
}

void handshake::finish() {
    wait_for(step::nothing);
    tcp_end& end = exchange_.own_end();
    if (exchange_.peer_is_kernel())
        return exchange_.succeed(std::make_unique<af_smc_stream>(std::move(line_), end), group_->id());
    exchange_.succeed(std::make_unique<smcr_stream>(std::move(line_), end), group_->id());
}

void handshake::wait_for(step next) {
    step_ = next;
    if (next == step::message || next == step::nothing) {
        groups_.dismiss(*this);
    } else {
        groups_.enrol(*this);
    }
}

void handshake::decline(const link::refusal& why) {
    leave();
    exchange_.decline(why.why, why.detail);
}

/// A group whose first link is under way lives on without us: other handshakes may be waiting for it.
void handshake::leave() {
    wait_for(step::nothing);
    // A kernel may be using the connection already, and would take a plain close for the end of the stream.
    if (line_ && exchange_.peer_is_kernel()) line_->tell({.aborted = true});
    line_.reset();
    if (group_ && first_contact_ && !started_) {
        group_->engine().abandon({reason::no_active_link, "its first contact was given up"});
        group_->kick();
    }
    group_.reset();
}

}  // namespace usersmc::verbs
