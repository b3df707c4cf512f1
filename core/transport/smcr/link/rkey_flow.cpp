#include "core/transport/smcr/link/rkey_flow.hpp"

namespace usersmc::link {

void rkey_flow::start(slot carrier, instant now) {
    subjects_.clear();
    llc::delete_rkey deletion;
    for (ring_pair& pair : rmbs_.rings().pairs()) {
        if (pair.state == ring_pair::standing::untold) return start_confirming(carrier, pair, now);
        if (pair.state == ring_pair::standing::retiring && subjects_.size() < llc::delete_rkey::v1_capacity) {
            subjects_.push_back(&pair);
            deletion.rkeys.push_back(pair.on[carrier].receive->remote.key);
        }
    }
    if (subjects_.empty()) return;
    links_.send(carrier, deletion);
    flow_.begin(llc_flow::step::retire_reply, carrier, now);
}

void rkey_flow::start_confirming(slot carrier, ring_pair& pair, instant now) {
    const memory_key own = pair.on[carrier].receive->remote;
    llc::confirm_rkey request{.rkey = own.key, .address = own.address};
    for (slot other = 0; other < slot_count; ++other) {
        if (other == carrier || !links_[other]) continue;
        const memory_key key = pair.on[other].receive->remote;
        request.other_links[request.other_link_count++] = {links_[other]->number, key.key, key.address};
    }
    links_.send(carrier, request);
    flow_.begin(llc_flow::step::rkey_reply, carrier, now);
    subjects_ = {&pair};
}

bool rkey_flow::handle(slot from, const llc::confirm_rkey& message) {
    if (message.reply) {
        if (!flow_.awaits(llc_flow::step::rkey_reply, from)) return false;
        subjects_.front()->state =
            message.refused ? ring_pair::standing::refused : ring_pair::standing::confirmed;
        flow_.end();
        return true;
    }
    const auto buffer = rmbs_.peer_rmbs().learn(from, {message.rkey, message.address});
    const std::size_t others = std::min<std::size_t>(message.other_link_count, message.other_links.size());
    for (const llc::link_rkey& other : std::span{message.other_links}.first(others)) {
        const auto where = links_.slot_of(other.link_number);
        if (buffer && where) (*buffer)[*where] = memory_key{other.rkey, other.address};
    }
    llc::confirm_rkey answer = message;
    answer.reply = true;
    answer.refused = !buffer;
    links_.send(from, answer);
    return true;
}

bool rkey_flow::handle(slot from, const llc::delete_rkey& message) {
    if (message.reply) {
        if (!flow_.awaits(llc_flow::step::retire_reply, from)) return false;
        for (ring_pair* pair : subjects_) rmbs_.rings().destroy(*pair);
        flow_.end();
        return true;
    }
    llc::delete_rkey answer = message;
    answer.reply = true;
    answer.failures = 0;
    for (std::size_t index = 0; index < message.rkeys.size(); ++index) {
        if (rmbs_.peer_rmbs().forget(from, message.rkeys[index])) continue;
        answer.some_unknown = true;
        answer.failures += links_.is_v1() ? 0x80U >> index : 1;
    }
    rmbs_.refresh_routes();
    links_.send(from, answer);
    return true;
}

}  // namespace usersmc::link
