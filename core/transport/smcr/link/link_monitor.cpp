#include "core/transport/smcr/link/link_monitor.hpp"

#include "core/transport/smcr/link/time_limits.hpp"

namespace usersmc::link {

std::string link_monitor::check(slot where, instant now) {
    link_record& link = *links_[where];
    const demultiplexer::link_status status = demux_.check(where);
    link.connections = status.connections;
    if (status.heard) link.last_heard = now;
    constexpr std::size_t most_unsent = 256;
    if (link.outbox.size() > most_unsent) return "the peer takes no LLC messages";
    if (now >= link.test_deadline) return "no answer to TEST LINK";
    if (link.device->current() == queue_pair::state::failed) return link.device->problem();
    return status.failure != nullptr ? status.failure : "";
}

instant link_monitor::transmit(slot where, instant now) {
    link_record& link = *links_[where];
    if (link.device->current() != queue_pair::state::ready) return never;
    if (link.active && now >= link.last_heard + time_limit::silence) test(where, now);
    while (!link.outbox.empty()) {
        if (demux_.lock()->send_llc(where, link.outbox.front()) != post_result::posted) return now + 2ms;
        link.outbox.pop_front();
    }
    if (link.test_deadline != never) return link.test_deadline;
    return link.active ? link.last_heard + time_limit::silence : never;
}

void link_monitor::test(slot where, instant now) {
    if (links_[where]->test_deadline != never) return;
    links_.send(where, llc::test_link{});
    links_[where]->test_deadline = now + time_limit::reply;
}

void link_monitor::handle(slot from, const llc::test_link& message) {
    if (message.reply) {
        links_[from]->test_deadline = never;
    } else {
        links_.send(from, llc::test_link{.reply = true, .user_data = message.user_data});
    }
}

}  // namespace usersmc::link
