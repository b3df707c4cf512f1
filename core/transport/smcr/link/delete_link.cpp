#include "core/transport/smcr/link/link_group.hpp"

// The server leads DELETE LINK; a client's request only tells it to.
namespace usersmc::link {

void link_group::drop_link(slot where, std::string_view cause, llc::delete_reason reason, instant now) {
    const bool surplus = reason == llc::delete_reason::asymmetric_surplus;
    const llc::delete_link notice{.orderly = surplus, .link_number = links_[where]->number, .reason = reason};
    const bool worked = links_[where]->active;
    remove_link(where, surplus ? link_event::removed : link_event::failed, cause);
    const auto on = carrier();
    if (!on) return;
    if (role_ == role::client) return send(*on, notice);
    owed_deletions_.push_back(notice);
    if (surplus) return;
    // A path that is broken further off comes back without any event here.
    add_at_ = worked ? now : now + add_pause_;
    if (!worked) add_pause_ = std::min<duration>(2 * add_pause_, patience::silence);
}

bool link_group::handle(slot from, const llc::delete_link& message, instant now) {
    if (message.reply) {
        if (awaits(flow::step::delete_reply, from)) flow_.reset();
        return true;
    }
    if (message.whole_group) {
        abandon({diag::reason::no_active_link, "the peer ended the group"});
        return true;
    }
    const auto doomed = slot_of(message.link_number);
    if (role_ == role::server) {
        if (doomed) drop_link(*doomed, "the peer lost it", llc::delete_reason::path_lost, now);
        return true;
    }
    if (doomed)
        remove_link(*doomed, message.orderly ? link_event::removed : link_event::failed,
                    "the peer deleted it");
    llc::delete_link answer = message;
    answer.reply = true;
    if (!doomed) answer.reason = llc::delete_reason::no_such_link;
    if (const auto on = links_[from] ? from : carrier()) send(*on, answer);
    return true;
}

}  // namespace usersmc::link
