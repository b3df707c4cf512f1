#include "core/transport/smcr/cm/acceptor.hpp"

namespace usersmc::cm {

acceptor::~acceptor() {
    for (const auto& entry : listeners_) channel_.cm.destroy(entry.first);
}

std::unique_ptr<responder> acceptor::expect(link_end end) {
    id found = nullptr;
    const int status = find_listener(end, found);
    auto link = std::make_unique<responder>(channel_, responders_, std::move(end));
    if (link->check(status)) link->wait_on(found);
    return link;
}

int acceptor::find_listener(const link_end& end, id& found) {
    for (const auto& [which, about] : listeners_) {
        if (about.device != end.device || about.address != end.address ||
            about.traffic_class != end.traffic_class)
            continue;
        found = which;
        return 0;
    }
    id made = nullptr;
    if (const int status = channel_.cm.create(made, end.traffic_class); status != 0) return status;
    if (const int status = channel_.cm.listen(made, end.address); status != 0) {
        channel_.cm.destroy(made);
        return status;
    }
    listeners_.emplace(made, listener{end.device, end.address, end.traffic_class});
    found = made;
    return 0;
}

void acceptor::on_request(const event& news) {
    if (const std::optional<request> asked = request::decode(news.private_data)) {
        for (responder* link : responders_) {
            if (link->expects(news.listener, *asked)) return link->accept(news.about, *asked);
        }
    }
    channel_.log.report({.at = step::accept,
                         .why = diag::reason::cm_rejected,
                         .status = -EPERM,
                         .cause = std::string{in_words(refusal::no_live_token)},
                         .where = channel_.cm.binding_of(news.about),
                         .net = channel_.net},
                        channel_.now);
    refuse(channel_.cm, news.about, refusal::no_live_token);
    channel_.cm.destroy(news.about);
}

void acceptor::on_listener_event(const event& news) {
    const std::optional<failure> what = failure_in(news, step::listen);
    if (!what || listeners_.erase(news.about) == 0) return;
    for (responder* link : responders_) {
        if (link->waits_on(news.about)) link->fail(*what);
    }
    channel_.cm.destroy(news.about);
}

}  // namespace usersmc::cm
