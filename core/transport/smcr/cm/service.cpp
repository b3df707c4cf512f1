#include "core/transport/smcr/cm/service.hpp"

namespace usersmc::cm {

std::shared_ptr<service> service::open(reactor& loop, net_cookie net, std::string& why_not) {
    std::unique_ptr<driver> cm = open_librdmacm(why_not);
    return cm ? std::make_shared<service>(loop, net, std::move(cm)) : nullptr;
}

service::service(reactor& loop, net_cookie net, std::unique_ptr<driver> cm)
    : driver_{std::move(cm)}, manager_{*driver_, net, log_}, deadline_{loop, [this] { advance(); }} {
    events_.emplace(loop, driver_->fd(), [this] { advance(); });
}

std::unique_ptr<session> service::expect(link_end end) {
    return timed(manager_.expect(std::move(end), clock_now()));
}

std::unique_ptr<session> service::connect(link_end end, const invitation& ticket) {
    return timed(manager_.connect(std::move(end), ticket, clock_now()));
}

std::unique_ptr<session> service::timed(std::unique_ptr<session> link) {
    deadline_.expire_at(manager_.deadline());
    return link;
}

void service::advance() {
    manager_.advance(clock_now());
    // A broken channel cannot be emptied, and would stay readable.
    if (manager_.is_broken()) events_.reset();
    deadline_.expire_at(manager_.deadline());
}

}  // namespace usersmc::cm
