#include "core/transport/smcr/link/link_group.hpp"

namespace usersmc::link {

using standing = ring_pair::standing;

rmb_element* link_group::take_element(std::optional<slot> where, refusal& why_not) {
    if (phase_ >= phase::ending) {
        why_not = cause_;
        return nullptr;
    }
    const std::uint32_t token = demux_.free_token(host_.random());
    if (token == 0) {
        why_not = {diag::reason::rtoken_error, "the link group has no room for another connection"};
        return nullptr;
    }
    ring_pair* rings = rings_.take(why_not);
    if (rings == nullptr) return nullptr;
    // At first contact the Accept and the Confirm carry the keys of the only link.
    if (!carrier()) rings->state = standing::confirmed;

    slot chosen = where.value_or(carrier().value_or(0));
    for (slot other = 0; !where && other < slot_count; ++other) {
        const auto& link = links_[other];
        if (link && link->active && link->connections < links_[chosen]->connections) chosen = other;
    }
    rmb_element& place = elements_.emplace_back(demux_, token, *rings);
    demux_.add(place.line, chosen);
    ++links_[chosen]->connections;
    return &place;
}

link_group::element_state link_group::state_of(rmb_element& place, refusal& why_not) {
    if (phase_ >= phase::ending) {
        why_not = cause_;
    } else if (demux_.check(place.line).lost) {
        why_not = {diag::reason::no_active_link, "the connection lost its link"};
    } else if (place.rings_.state == standing::refused) {
        why_not = {diag::reason::register_buffer_error, "the peer refused CONFIRM RKEY"};
    } else {
        return place.rings_.state == standing::confirmed ? element_state::ready : element_state::waiting;
    }
    return element_state::failed;
}

element link_group::disclose(rmb_element& place) {
    const slot where = demux_.check(place.line).on;
    place.disclosed_ = true;
    address own = links_[where]->device->local();
    if (role_ == role::client) own.mtu = std::min(own.mtu, links_[where]->peer.mtu);
    return {.link = own,
            .buffer = place.rings_.on[where].receive->remote,
            .size = place.line.receive_ring().size(),
            .token = place.line.token()};
}

bool link_group::bind(rmb_element& place, const element& theirs, refusal& why_not) {
    const auto where = find_link(theirs.link);
    if (!where) {
        why_not = {diag::reason::no_server_link, "the peer named a link that we do not have"};
        return false;
    }
    place.target_ = peer_buffers_.learn(*where, theirs.buffer);
    if (!place.target_) {
        why_not = {diag::reason::rtoken_error, "the peer has too many buffers"};
        return false;
    }
    place.target_offset_ = theirs.offset;
    refresh_routes(place);
    demux_.bind(place.line, theirs.token, theirs.size);
    return true;
}

void link_group::refresh_routes(rmb_element& place) {
    std::array<route, slot_count> routes{};
    for (slot where = 0; place.target_ && where < slot_count; ++where) {
        const auto& theirs = (*place.target_)[where];
        if (!links_[where] || !theirs) continue;
        routes[where] = {place.rings_.on[where].send->local,
                         memory_key{theirs->key, theirs->address + place.target_offset_}};
    }
    demux_.set_routes(place.line, routes);
}

void link_group::release(rmb_element& place, instant now) {
    place.released_ = now;
    demux_.release(place.line);
    // An Accept with no Confirm may mean that the client no longer has this group.
    const demultiplexer::connection_status status = demux_.check(place.line);
    if (place.disclosed_ && !status.bound && phase_ == phase::ready && links_[status.on])
        test_link(status.on, now);
}

std::size_t link_group::connections() const noexcept {
    return static_cast<std::size_t>(
        std::count_if(elements_.begin(), elements_.end(),
                      [](const rmb_element& place) { return place.released_ == never; }));
}

/// Rings serve another connection only when the peer is sure to have stopped writing to them.
instant link_group::sweep_elements(instant now) {
    instant next = never;
    elements_.remove_if([&](rmb_element& place) {
        if (place.released_ == never) return false;
        const demultiplexer::connection_status status = demux_.check(place.line);
        const instant limit = place.released_ + (status.bound ? patience::peer_close : patience::spare_rings);
        const bool clean = status.finished || !place.disclosed_;
        if (!clean && now < limit && phase_ != phase::ended) {
            next = std::min(next, limit);
            return false;
        }
        demux_.remove(place.line);
        place.rings_.spare_since = now;
        if (!clean) place.rings_.state = standing::retiring;
        return true;
    });
    return next;
}

instant link_group::sweep_rings(instant now) {
    instant next = never;
    for (auto at = rings_.pairs().begin(); at != rings_.pairs().end();) {
        ring_pair& pair = *at++;
        if (pair.spare_since == never) continue;
        const instant limit = pair.spare_since + patience::spare_rings;
        if (pair.state == standing::refused || phase_ == phase::ended) {
            rings_.destroy(pair);
        } else if (pair.state == standing::confirmed && now >= limit) {
            pair.state = standing::retiring;
        } else if (pair.state == standing::confirmed) {
            next = std::min(next, limit);
        }
    }
    return next;
}

void link_group::start_rkey_flow(slot on, instant now) {
    std::vector<ring_pair*> retiring;
    llc::delete_rkey deletion;
    for (ring_pair& pair : rings_.pairs()) {
        const memory_key own = pair.on[on].receive->remote;
        if (pair.state == standing::retiring && retiring.size() < llc::delete_rkey::v1_capacity) {
            retiring.push_back(&pair);
            deletion.rkeys.push_back(own.key);
        }
        if (pair.state != standing::untold) continue;
        llc::confirm_rkey request{.rkey = own.key, .address = own.address};
        for (slot other = 0; other < slot_count; ++other) {
            if (other == on || !links_[other]) continue;
            const memory_key key = pair.on[other].receive->remote;
            request.other_links[request.other_link_count++] = {links_[other]->number, key.key, key.address};
        }
        send(on, request);
        begin_flow(flow::step::rkey_reply, on, now);
        flow_->subjects = {&pair};
        return;
    }
    if (retiring.empty()) return;
    send(on, deletion);
    begin_flow(flow::step::retire_reply, on, now);
    flow_->subjects = std::move(retiring);
}

bool link_group::handle(slot from, const llc::confirm_rkey& message, instant /*now*/) {
    if (message.reply) {
        if (!awaits(flow::step::rkey_reply, from)) return false;
        flow_->subjects.front()->state = message.refused ? standing::refused : standing::confirmed;
        flow_.reset();
        return true;
    }
    const auto buffer = peer_buffers_.learn(from, {message.rkey, message.address});
    const std::size_t others = std::min<std::size_t>(message.other_link_count, message.other_links.size());
    for (const llc::link_rkey& other : std::span{message.other_links}.first(others)) {
        const auto where = slot_of(other.link_number);
        if (buffer && where) (*buffer)[*where] = memory_key{other.rkey, other.address};
    }
    llc::confirm_rkey answer = message;
    answer.reply = true;
    answer.refused = !buffer;
    send(from, answer);
    return true;
}

// It names a fourth link and up, which no group of ours has.
bool link_group::handle(slot /*from*/, const llc::confirm_rkey_continuation& /*message*/, instant /*now*/) {
    return true;
}

bool link_group::handle(slot from, const llc::delete_rkey& message, instant /*now*/) {
    if (message.reply) {
        if (!awaits(flow::step::retire_reply, from)) return false;
        for (ring_pair* pair : flow_->subjects) rings_.destroy(*pair);
        flow_.reset();
        return true;
    }
    llc::delete_rkey answer = message;
    answer.reply = true;
    answer.failures = 0;
    for (std::size_t index = 0; index < message.rkeys.size(); ++index) {
        if (peer_buffers_.forget(from, message.rkeys[index])) continue;
        answer.some_unknown = true;
        answer.failures += protocol_ == wire::version::v1 ? 0x80U >> index : 1;
    }
    for (rmb_element& place : elements_) refresh_routes(place);
    send(from, answer);
    return true;
}

}  // namespace usersmc::link
