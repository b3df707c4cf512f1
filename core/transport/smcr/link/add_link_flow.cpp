#include "core/transport/smcr/link/add_link_flow.hpp"

namespace usersmc::link {
namespace {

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

void add_link_flow::start_first(const address& peer, const group_terms& terms, instant now) {
    terms_ = terms;
    links_[0]->peer = peer;
    links_[0]->device->connect(peer, links_.own_role());
    flow_.begin(step::confirm, 0, now, 0);
    if (links_.is_server()) send_confirm_link(0);
}

void add_link_flow::start(slot carrier, instant now) {
    if (const auto request = std::exchange(proposal_, std::nullopt)) {
        answer_proposal(request->first, request->second, now);
    } else if (now >= next_attempt_) {
        propose(carrier, now);
    }
}

bool add_link_flow::wants_link() const noexcept {
    return links_.type() != group_type::symmetric && terms_.max_links > 1;
}

void add_link_flow::ask_for_link(instant now) {
    const auto on = links_.carrier();
    if (!on || !wants_link()) return;
    if (links_.is_server()) {
        next_attempt_ = now;
        pause_ = 1s;
    } else if (links_.is_v1()) {
        links_.send(*on, describe(*links_[*on]));
    } else {
        links_.send(*on, llc::request_add_link{.gids = host_.own_gids()});
    }
}

bool add_link_flow::handle(slot /*from*/, const llc::request_add_link& message, instant now) {
    if (message.reply == links_.is_server()) return false;
    if (message.reply) return true;
    terms_.client_gids = message.gids;
    next_attempt_ = now;
    return true;
}

// A path that is broken further off comes back without any event here.
void add_link_flow::replace_link(bool worked, instant now) noexcept {
    next_attempt_ = worked ? now : now + pause_;
    if (!worked) pause_ = std::min<duration>(2 * pause_, time_limit::silence);
}

void add_link_flow::forget_link(slot where) noexcept {
    if (proposal_ && proposal_->first == where) proposal_.reset();
}

void add_link_flow::propose(slot base, instant now) {
    next_attempt_ = never;
    if (!wants_link()) return;
    const link_record& known = *links_[base];
    auto device = host_.open_link(*known.device, false);
    if (!device && links_.active_count() == 1) device = host_.open_link(*known.device, true);
    if (!device) return;
    do {
        ++last_number_;
    } while (last_number_ == 0 || links_.slot_of(last_number_));
    const auto fresh = group_.install_link(std::move(device), last_number_, now);
    if (!fresh) return;

    flow_.begin(step::add_reply, base, now, fresh);
    llc::add_link request = describe(fresh_link());
    request.client_target_gid = known.peer.gid;
    for (const wire::gid& gid : terms_.client_gids) {
        if (gid != known.peer.gid) request.client_target_gid = gid;
    }
    send_add_link(request);
}

void add_link_flow::answer_proposal(slot base, const llc::add_link& request, instant now) {
    formed_at_ = now;
    const link_record& known = *links_[base];
    const bool new_peer_port = request.gid != known.peer.gid;
    const bool single = links_.active_count() == 1;
    const bool sound =
        wire::is_valid(request.mtu) && request.link_number != 0 && !links_.slot_of(request.link_number);
    // A second link must differ from the first at one end at least, and a third at both.
    std::unique_ptr<queue_pair> device;
    if (sound && terms_.max_links > 1 && (single || new_peer_port)) {
        device = host_.open_link(*known.device, false);
        if (!device && single && new_peer_port) device = host_.open_link(*known.device, true);
    }
    const auto fresh = group_.install_link(std::move(device), request.link_number, now);
    if (!fresh) return reject_proposal(base, request);
    flow_.begin(step::connection, base, now, fresh);
    connect_fresh_link(request);
}

void add_link_flow::reject_proposal(slot base, const llc::add_link& request) {
    llc::add_link answer = describe(*links_[base]);
    answer.reply = answer.rejected = true;
    answer.link_number = request.link_number;
    if (links_.is_v1()) {
        answer.rejection = wire::is_valid(request.mtu) ? llc::add_link_rejection::no_other_path
                                                       : llc::add_link_rejection::bad_mtu;
    }
    links_.send(base, answer);
}

/// To the end that the peer's `message` describes.
void add_link_flow::connect_fresh_link(const llc::add_link& message) {
    link_record& link = fresh_link();
    link.peer = {message.gid, message.mac, message.queue_pair, message.initial_psn, message.mtu};
    link.device->connect(link.peer, links_.own_role());
    learn_keys({message.rkeys.begin(), message.rkeys.size()});
}

void add_link_flow::answer_if_connected() {
    if (flow_.current() != step::connection) return;
    const link_record& link = fresh_link();
    if (link.device->current() != queue_pair::state::ready) return;
    flow_.proceed_to(links_.is_v1() ? step::add_keys : step::confirm);
    llc::add_link answer = describe(link);
    answer.reply = true;
    answer.mtu = std::min(answer.mtu, link.peer.mtu);
    answer.client_target_gid = answer.gid;
    send_add_link(answer);
}

/// With our keys for the new link; in v1 they follow in continuations.
void add_link_flow::send_add_link(llc::add_link message) {
    unsent_keys_.clear();
    for (const ring_pair& pair : rmbs_.rings().pairs()) {
        if (pair.state != ring_pair::standing::confirmed && pair.state != ring_pair::standing::retiring)
            continue;
        const memory_key fresh = pair.on[*flow_.fresh()].receive->remote;
        const llc::rkey_pair keys{pair.on[flow_.carrier()].receive->remote.key, fresh.key, fresh.address};
        if (links_.is_v1()) {
            unsent_keys_.push_back(keys);
        } else {
            message.rkeys.push_back(keys);
        }
    }
    message.direct = terms_.direct;
    links_.send(flow_.carrier(), message);
}

bool add_link_flow::handle(slot from, const llc::add_link& message, instant now) {
    if (!links_[from]->active) return false;
    if (!links_.is_server()) {
        if (!message.reply) proposal_.emplace(from, message);
        return !message.reply;
    }
    if (!message.reply) {
        next_attempt_ = now;
        return true;
    }
    // The answer may come after we have given up on the new link.
    if (!flow_.awaits(step::add_reply, from) || message.link_number != fresh_link().number) return true;
    if (message.rejected) {
        group_.remove_link(*flow_.fresh(), link_event::removed, "the peer has no other path");
        return true;
    }
    if (!wire::is_valid(message.mtu)) return false;
    connect_fresh_link(message);
    if (links_.is_v1()) {
        flow_.proceed_to(step::add_keys);
        send_more_keys();
    } else {
        confirm_fresh_link(now);
    }
    return true;
}

void add_link_flow::send_more_keys() {
    llc::add_link_continuation message{.reply = !links_.is_server(),
                                       .link_number = fresh_link().number,
                                       .pairs_left = static_cast<std::uint8_t>(unsent_keys_.size())};
    for (llc::rkey_pair& pair : message.pairs) {
        if (unsent_keys_.empty()) break;
        pair = unsent_keys_.front();
        unsent_keys_.pop_front();
    }
    links_.send(flow_.carrier(), message);
}

bool add_link_flow::handle(slot from, const llc::add_link_continuation& message, instant now) {
    if (message.reply != links_.is_server()) return false;
    if (!flow_.awaits(step::add_keys, from) || message.link_number != fresh_link().number) return true;
    learn_keys(
        std::span{message.pairs}.first(std::min<std::size_t>(message.pairs_left, message.pairs.size())));
    flow_.extend(now);
    if (links_.is_server() && unsent_keys_.empty() && message.pairs_left <= message.pairs.size()) {
        confirm_fresh_link(now);
    } else {
        send_more_keys();
    }
    return true;
}

void add_link_flow::learn_keys(std::span<const llc::rkey_pair> pairs) {
    for (const llc::rkey_pair& pair : pairs) {
        if (const auto buffer = rmbs_.peer_rmbs().find(flow_.carrier(), pair.rkey)) {
            (*buffer)[*flow_.fresh()] = memory_key{pair.new_rkey, pair.new_address};
        }
    }
}

void add_link_flow::confirm_fresh_link(instant now) {
    flow_.proceed_to(step::confirm);
    flow_.extend(now);
    send_confirm_link(*flow_.fresh());
}

void add_link_flow::send_confirm_link(slot where) {
    const link_record& link = *links_[where];
    const address& own = link.device->local();
    const std::uint8_t max_connections = links_.is_v1() ? std::uint8_t{0} : terms_.max_connections;
    links_.send(where, llc::confirm_link{.reply = !links_.is_server(),
                                         .mac = own.mac,
                                         .gid = own.gid,
                                         .queue_pair = own.queue_pair,
                                         .link_number = link.number,
                                         .link_user_id = link.user_id,
                                         .max_links = terms_.max_links,
                                         .max_connections = max_connections});
}

bool add_link_flow::handle(slot from, const llc::confirm_link& message, instant now) {
    const bool is_server = links_.is_server();
    // A v1 client cannot tell which continuation was the last.
    const bool expected = flow_.awaits(step::confirm, from) ||
                          (!is_server && flow_.current() == step::add_keys && flow_.fresh() == from);
    if (!expected || message.reply != is_server) return false;
    if (!message.no_eye_catcher) {
        group_.abandon({diag::reason::rmbe_eye_catcher, "the peer wants eye catchers in its buffers"});
        return true;
    }
    link_record& link = *links_[from];
    const slot base = flow_.carrier();
    flow_.end();
    if (!is_server) {
        if (link.number == 0) link.number = message.link_number;
        send_confirm_link(from);
    }
    link.peer_user_id = message.link_user_id;
    group_.activate_link(from, now);

    if (base == from) {
        // The first link. No connection starts before the attempt at a second one.
        const bool second = terms_.max_links > 1;
        if (second && is_server) next_attempt_ = now;
        formed_at_ = second && !is_server ? now + time_limit::first_add_link : now;
    } else if (is_server) {
        pause_ = 1s;
        if (links_.active_count() == slot_count) {
            const slot surplus = 0 + 1 + 2 - base - from;
            group_.drop_link(surplus, "a symmetric link replaces it", llc::delete_reason::asymmetric_surplus,
                             now);
        }
    }
    return true;
}

}  // namespace usersmc::link
