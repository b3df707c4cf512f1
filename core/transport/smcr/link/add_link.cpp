#include "core/transport/smcr/link/link_group.hpp"

// The server numbers the links and leads every flow that adds one; the client can only ask.
namespace usersmc::link {
namespace {

address sender_of(const llc::add_link& message) noexcept {
    return {message.gid, message.mac, message.queue_pair, message.initial_psn, message.mtu};
}

llc::add_link describe(const link_record& link) noexcept {
    const address& own = link.device->local();
    return {.mac = own.mac,
            .gid = own.gid,
            .queue_pair = own.queue_pair,
            .link_number = link.number,
            .mtu = own.mtu,
            .initial_psn = own.initial_psn};
}

}  // namespace

std::optional<slot> link_group::plug(std::unique_ptr<queue_pair> device, std::uint8_t number, instant now) {
    const auto where =
        static_cast<slot>(std::find_if(links_.begin(), links_.end(), std::logical_not{}) - links_.begin());
    if (!device || where == slot_count || rings_.pairs().size() > decltype(llc::add_link::rkeys)::capacity) {
        return std::nullopt;
    }
    if (std::string why_not; !rings_.add_link(where, *device, why_not)) {
        host_.complain("no second link: " + why_not);
        return std::nullopt;
    }
    demux_.plug(where, *device);
    links_[where].emplace(link_record{
        .device = std::move(device), .number = number, .user_id = id_ + ++links_made_, .last_heard = now});
    return where;
}

void link_group::send_confirm_link(slot where) {
    const link_record& link = *links_[where];
    const address& own = link.device->local();
    const bool v2 = protocol_ == wire::version::v2;
    send(where, llc::confirm_link{.reply = role_ == role::client,
                                  .mac = own.mac,
                                  .gid = own.gid,
                                  .queue_pair = own.queue_pair,
                                  .link_number = link.number,
                                  .link_user_id = link.user_id,
                                  .max_links = terms_.max_links,
                                  .max_connections = v2 ? terms_.max_connections : std::uint8_t{0}});
}

bool link_group::handle(slot from, const llc::confirm_link& message, instant now) {
    // A v1 client cannot tell which continuation was the last.
    const bool expected =
        awaits(flow::step::confirm, from) ||
        (role_ == role::client && flow_ && flow_->awaits == flow::step::add_keys && flow_->fresh == from);
    if (!expected || message.reply != (role_ == role::server)) return false;
    if (!message.no_eye_catcher) {
        abandon({diag::reason::rmbe_eye_catcher, "the peer wants eye catchers in its buffers"});
        return true;
    }
    link_record& link = *links_[from];
    const slot base = flow_->carrier;
    flow_.reset();
    if (role_ == role::client) {
        if (link.number == 0) link.number = message.link_number;
        send_confirm_link(from);
    }
    link.peer_user_id = message.link_user_id;
    link.last_heard = now;
    link.active = true;
    for (rmb_element& place : elements_) refresh_routes(place);
    demux_.activate(from);
    host_.on_link(link_event::activated, link, {});

    if (base == from) {
        // The first link. No connection starts before the attempt at a second one.
        const bool second = terms_.max_links > 1;
        if (second && role_ == role::server) add_at_ = now;
        phase_deadline_ = second && role_ == role::client ? now + patience::first_add_link : now;
    } else if (role_ == role::server) {
        add_pause_ = 1s;
        if (active_links() == slot_count) {
            const slot surplus = 0 + 1 + 2 - base - from;
            drop_link(surplus, "a symmetric link replaces it", llc::delete_reason::asymmetric_surplus, now);
        }
    }
    return true;
}

void link_group::propose_link(slot base, instant now) {
    add_at_ = never;
    if (type() == group_type::symmetric || terms_.max_links < 2) return;
    auto device = host_.open_link(*links_[base]->device, false);
    if (!device && active_links() == 1) device = host_.open_link(*links_[base]->device, true);
    if (!device) return;
    do {
        ++last_number_;
    } while (last_number_ == 0 || slot_of(last_number_));
    const auto fresh = plug(std::move(device), last_number_, now);
    if (!fresh) return;

    begin_flow(flow::step::add_reply, base, now);
    flow_->fresh = fresh;
    llc::add_link request = describe(*links_[*fresh]);
    request.client_target_gid = links_[base]->peer.gid;
    for (const wire::gid& gid : terms_.client_gids) {
        if (gid != links_[base]->peer.gid) request.client_target_gid = gid;
    }
    send_add_link(request);
}

void link_group::answer_proposal(slot base, const llc::add_link& request, instant now) {
    if (phase_ == phase::forming) phase_deadline_ = now;
    const link_record& known = *links_[base];
    const bool new_peer_port = request.gid != known.peer.gid;
    const bool single = active_links() == 1;
    const bool sound =
        wire::is_valid(request.mtu) && request.link_number != 0 && !slot_of(request.link_number);
    // A second link must differ from the first at one end at least, and a third at both.
    std::unique_ptr<queue_pair> device;
    if (sound && terms_.max_links > 1 && (single || new_peer_port)) {
        device = host_.open_link(*known.device, false);
        if (!device && single && new_peer_port) device = host_.open_link(*known.device, true);
    }
    const auto fresh = plug(std::move(device), request.link_number, now);
    if (!fresh) {
        llc::add_link answer = describe(known);
        answer.reply = answer.rejected = true;
        answer.link_number = request.link_number;
        if (protocol_ == wire::version::v1) {
            answer.rejection = wire::is_valid(request.mtu) ? llc::add_link_rejection::no_other_path
                                                           : llc::add_link_rejection::bad_mtu;
        }
        return send(base, answer);
    }
    link_record& link = *links_[*fresh];
    link.peer = sender_of(request);
    link.device->connect(link.peer, role_);
    begin_flow(flow::step::connection, base, now);
    flow_->fresh = fresh;
    learn_keys({request.rkeys.begin(), request.rkeys.size()});
}

/// The client answers only once its end is connected, so the server's first message cannot come too early.
void link_group::accept_link() {
    const link_record& link = *links_[*flow_->fresh];
    if (link.device->current() != queue_pair::state::ready) return;
    flow_->awaits = protocol_ == wire::version::v1 ? flow::step::add_keys : flow::step::confirm;
    llc::add_link answer = describe(link);
    answer.reply = true;
    answer.mtu = std::min(answer.mtu, link.peer.mtu);
    answer.client_target_gid = answer.gid;
    send_add_link(answer);
}

/// With our keys for the new link; in v1 they follow in continuations.
void link_group::send_add_link(llc::add_link message) {
    for (const ring_pair& pair : rings_.pairs()) {
        if (pair.state != ring_pair::standing::confirmed && pair.state != ring_pair::standing::retiring)
            continue;
        const memory_key fresh = pair.on[*flow_->fresh].receive->remote;
        const llc::rkey_pair keys{pair.on[flow_->carrier].receive->remote.key, fresh.key, fresh.address};
        if (protocol_ == wire::version::v1) {
            flow_->unsent_keys.push_back(keys);
        } else {
            message.rkeys.push_back(keys);
        }
    }
    message.direct = terms_.direct;
    send(flow_->carrier, message);
}

bool link_group::handle(slot from, const llc::add_link& message, instant now) {
    if (!links_[from]->active) return false;
    if (role_ == role::client) {
        if (!message.reply) proposal_.emplace(from, message);
        return !message.reply;
    }
    if (!message.reply) {
        add_at_ = now;
        return true;
    }
    // The answer may come after we have given up on the new link.
    if (!awaits(flow::step::add_reply, from) || message.link_number != links_[*flow_->fresh]->number)
        return true;
    if (message.rejected) {
        remove_link(*flow_->fresh, link_event::removed, "the peer has no other path");
        return true;
    }
    if (!wire::is_valid(message.mtu)) return false;
    link_record& link = *links_[*flow_->fresh];
    link.peer = sender_of(message);
    link.device->connect(link.peer, role_);
    learn_keys({message.rkeys.begin(), message.rkeys.size()});
    if (protocol_ == wire::version::v1) {
        flow_->awaits = flow::step::add_keys;
        send_more_keys();
    } else {
        confirm_fresh_link(now);
    }
    return true;
}

void link_group::send_more_keys() {
    auto& unsent = flow_->unsent_keys;
    llc::add_link_continuation message{.reply = role_ == role::client,
                                       .link_number = links_[*flow_->fresh]->number,
                                       .pairs_left = static_cast<std::uint8_t>(unsent.size())};
    for (llc::rkey_pair& pair : message.pairs) {
        if (unsent.empty()) break;
        pair = unsent.front();
        unsent.pop_front();
    }
    send(flow_->carrier, message);
}

bool link_group::handle(slot from, const llc::add_link_continuation& message, instant now) {
    if (message.reply != (role_ == role::server)) return false;
    if (!awaits(flow::step::add_keys, from) || message.link_number != links_[*flow_->fresh]->number)
        return true;
    learn_keys(
        std::span{message.pairs}.first(std::min<std::size_t>(message.pairs_left, message.pairs.size())));
    flow_->deadline = now + patience::reply;
    if (role_ == role::server && flow_->unsent_keys.empty() && message.pairs_left <= message.pairs.size()) {
        confirm_fresh_link(now);
    } else {
        send_more_keys();
    }
    return true;
}

void link_group::learn_keys(std::span<const llc::rkey_pair> pairs) {
    for (const llc::rkey_pair& pair : pairs) {
        if (const auto buffer = peer_buffers_.find(flow_->carrier, pair.rkey)) {
            (*buffer)[*flow_->fresh] = memory_key{pair.new_rkey, pair.new_address};
        }
    }
}

void link_group::confirm_fresh_link(instant now) {
    flow_->awaits = flow::step::confirm;
    flow_->deadline = now + patience::reply;
    send_confirm_link(*flow_->fresh);
}

void link_group::request_link(slot on) {
    if (protocol_ == wire::version::v2) return send(on, llc::request_add_link{.gids = host_.own_gids()});
    send(on, describe(*links_[on]));
}

bool link_group::handle(slot /*from*/, const llc::request_add_link& message, instant now) {
    if (message.reply != (role_ == role::client)) return false;
    if (message.reply) return true;
    terms_.client_gids = message.gids;
    add_at_ = now;
    return true;
}

}  // namespace usersmc::link
