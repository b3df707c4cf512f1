#include "core/transport/smcr/cm/responder.hpp"

#include <cstring>

#include "base/random.hpp"

namespace usersmc::cm {

void refuse(driver& cm, id request, refusal why) {
    cm.reject(request, std::array{static_cast<std::byte>(why)});
}

responder::responder(event_channel& channel, std::vector<responder*>& responders, link_end end)
    : session{channel, std::move(end), step::listen, token_life}, responders_{responders} {
    responders_.push_back(this);
}

responder::~responder() {
    std::erase(responders_, this);
}

void responder::wait_on(id listener) {
    listener_ = listener;
    step_ = step::accept;
    ticket_.listener = {end_.address, channel_.cm.binding_of(listener).local.port};
    const std::uint64_t secret = random_word();
    std::memcpy(ticket_.token.data(), &secret, ticket_.token.size());
}

bool responder::expects(id listener, const request& asked) const noexcept {
    return waits_on(listener) && ticket_.token == asked.token && channel_.now < deadline_;
}

void responder::accept(id incoming, const request& asked) {
    driver& cm = channel_.cm;
    listener_ = nullptr;
    id_ = incoming;
    deadline_ = channel_.now + connect_limit;
    lid destination = 0;
    if (end_.is_infiniband) {
        const return_path back = cm.return_path_of(id_);
        destination = responder_destination(asked.inbound, back.destination, back.routed).value_or(0);
        if (destination == 0) {
            refuse(cm, id_, refusal::no_return_path);
            return fail({.why = diag::reason::cm_route_error,
                         .status = -EINVAL,
                         .cause = std::string{in_words(refusal::no_return_path)}});
        }
        path_text_ = "src=" + std::to_string(back.destination) + " out=" + std::to_string(destination);
    }
    // Two devices may share an address, and only one of them has our queue pair.
    int status = cm.binding_of(id_).device == end_.device ? 0 : -ENODEV;
    if (status == 0) status = cm.make_ready(id_, end_.pair, destination);
    if (status == 0) status = cm.accept(id_, end_.pair);
    if (status != 0) refuse(cm, id_, refusal::local_failure);
    check(status);
}

void responder::on_progress(rdma_cm_event_type type) {
    if (type == RDMA_CM_EVENT_ESTABLISHED && step_ == step::accept) become_established();
}

}  // namespace usersmc::cm
