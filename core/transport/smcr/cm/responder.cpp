// The manager's server side.
#include <cstring>

#include "base/random.hpp"
#include "core/transport/smcr/cm/manager.hpp"
#include "core/transport/smcr/cm/request.hpp"

namespace usersmc::cm {

std::unique_ptr<session> manager::expect(link_end end, instant now) {
    now_ = now;
    std::unique_ptr<session> link = enrol(std::move(end), now + token_life);
    if (!check(*link, find_listener(link->end_, link->listener_))) return link;
    link->step_ = step::accept;
    link->ticket_.listener = {link->end_.address, cm_.binding_of(link->listener_).local.port};
    const std::uint64_t secret = random_word();
    std::memcpy(link->ticket_.token.data(), &secret, link->ticket_.token.size());
    return link;
}

int manager::find_listener(const link_end& end, id& found) {
    for (const auto& [which, about] : listeners_) {
        if (about.device != end.device || about.address != end.address) continue;
        found = which;
        return 0;
    }
    id made = nullptr;
    if (const int status = cm_.create(made); status != 0) return status;
    if (const int status = cm_.listen(made, end.address); status != 0) {
        cm_.destroy(made);
        return status;
    }
    listeners_.emplace(made, listener{end.device, end.address});
    found = made;
    return 0;
}

void manager::on_request(const event& news) {
    const std::optional<request> asked = request::decode(news.private_data);
    const auto found = std::ranges::find_if(sessions_, [&](const session* link) {
        return asked && link->listener_ == news.listener && link->ticket_.token == asked->token &&
               now_ < link->deadline_;
    });
    if (!asked || found == sessions_.end()) {
        log_.report({.at = step::accept,
                     .why = diag::reason::cm_rejected,
                     .status = -EPERM,
                     .cause = std::string{in_words(refusal::no_live_token)},
                     .where = cm_.binding_of(news.about),
                     .net = net_},
                    now_);
        refuse(news.about, refusal::no_live_token);
        return cm_.destroy(news.about);
    }
    session& link = **found;
    link.listener_ = nullptr;
    link.id_ = news.about;
    link.deadline_ = now_ + connect_limit;
    accept(link, asked->inbound);
}

void manager::accept(session& link, lid told) {
    lid destination = 0;
    if (link.end_.is_infiniband) {
        const return_path back = cm_.return_path_of(link.id_);
        destination = responder_destination(told, back.destination, back.routed).value_or(0);
        if (destination == 0) {
            refuse(link.id_, refusal::no_return_path);
            return fail(link, {.why = diag::reason::cm_route_error,
                               .status = -EINVAL,
                               .cause = std::string{in_words(refusal::no_return_path)}});
        }
        link.path_text_ = "src=" + std::to_string(back.destination) + " out=" + std::to_string(destination);
    }
    // Two devices may share an address, and only one of them has our queue pair.
    int status = cm_.binding_of(link.id_).device == link.end_.device ? 0 : -ENODEV;
    if (status == 0) status = cm_.make_ready(link.id_, link.end_.pair, destination);
    if (status == 0) status = cm_.accept(link.id_, link.end_.pair);
    if (status != 0) refuse(link.id_, refusal::local_failure);
    check(link, status);
}

void manager::refuse(id request, refusal why) {
    cm_.reject(request, std::array{static_cast<std::byte>(why)});
}

/// A listener that has lost its device or its address is dropped; the next link makes a new one.
void manager::on_listener_event(const event& news) {
    const std::optional<failure> what = failure_in(news, step::listen);
    if (!what || listeners_.erase(news.about) == 0) return;
    for (session* link : sessions_) {
        if (link->listener_ == news.about) fail(*link, *what);
    }
    cm_.destroy(news.about);
}

}  // namespace usersmc::cm
