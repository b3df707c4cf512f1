#include "core/transport/smcr/link/delete_link_flow.hpp"

namespace usersmc::link {

void delete_link_flow::announce(slot carrier, std::uint8_t link_number, llc::delete_reason reason) {
    const llc::delete_link notice{.orderly = reason == llc::delete_reason::asymmetric_surplus,
                                  .link_number = link_number,
                                  .reason = reason};
    if (links_.is_server()) {
        owed_.push_back(notice);
    } else {
        links_.send(carrier, notice);
    }
}

void delete_link_flow::start(slot carrier, instant now) {
    links_.send(carrier, owed_.front());
    owed_.pop_front();
    flow_.begin(llc_flow::step::delete_reply, carrier, now);
}

void delete_link_flow::handle(slot from, const llc::delete_link& message, instant now) {
    if (message.reply) {
        if (flow_.awaits(llc_flow::step::delete_reply, from)) flow_.end();
        return;
    }
    if (message.whole_group)
        return group_.abandon({diag::reason::no_active_link, "the peer ended the group"});
    const auto doomed = links_.slot_of(message.link_number);
    if (links_.is_server()) {
        if (doomed) group_.drop_link(*doomed, "the peer lost it", llc::delete_reason::path_lost, now);
        return;
    }
    const link_event how = message.orderly ? link_event::removed : link_event::failed;
    if (doomed) group_.remove_link(*doomed, how, "the peer deleted it");
    llc::delete_link answer = message;
    answer.reply = true;
    if (!doomed) answer.reason = llc::delete_reason::no_such_link;
    if (const auto on = links_[from] ? from : links_.carrier()) links_.send(*on, answer);
}

}  // namespace usersmc::link
