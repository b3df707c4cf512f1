#include "core/transport/smcr/cm/manager.hpp"

#include "core/transport/smcr/cm/requester.hpp"

namespace usersmc::cm {

std::unique_ptr<session> manager::expect(link_end end, instant now) {
    channel_.now = now;
    return acceptor_.expect(std::move(end));
}

std::unique_ptr<session> manager::connect(link_end end, const invitation& ticket, instant now) {
    channel_.now = now;
    return std::make_unique<requester>(channel_, std::move(end), ticket);
}

void manager::advance(instant now) {
    channel_.now = now;
    event news{};
    int status = 0;
    while (!is_broken() && (status = channel_.cm.next_event(news)) == 0) on_event(news);
    if (status != -EAGAIN && status != -EINTR) channel_.broken = true;
    for (session* link : channel_.sessions) {
        if (is_broken() && !link->why_failed()) {
            link->fail({.why = diag::reason::cm_unavailable,
                        .status = status,
                        .cause = "the event channel has failed"});
        } else if (now >= link->deadline()) {
            link->check(-ETIMEDOUT);
        }
    }
    channel_.log.flush(now);
}

instant manager::deadline() const noexcept {
    instant first = channel_.log.deadline();
    for (const session* link : channel_.sessions)
        first = std::min(first, is_broken() && !link->why_failed() ? channel_.now : link->deadline());
    return first;
}

void manager::on_event(const event& news) {
    if (news.type == RDMA_CM_EVENT_CONNECT_REQUEST) return acceptor_.on_request(news);
    const auto found = std::ranges::find(channel_.sessions, news.about, &session::cm_id);
    if (found == channel_.sessions.end()) {
        acceptor_.on_listener_event(news);
    } else {
        (*found)->on_event(news);
    }
    if (news.type == RDMA_CM_EVENT_DEVICE_REMOVAL) channel_.cm.forget_dead_devices();
}

}  // namespace usersmc::cm
