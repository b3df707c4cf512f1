#pragma once
#include "core/control/reactor.hpp"
#include "core/transport/smcr/cm/manager.hpp"

namespace usersmc::cm {

/// A manager on librdmacm, run by the reactor, for the calling thread's namespace. Control thread only.
class service {
public:
    /// Null, with `why_not`, on failure.
    static std::shared_ptr<service> open(reactor& loop, net_cookie net, std::string& why_not);
    service(reactor& loop, net_cookie net, std::unique_ptr<driver> cm);

    /// Sessions must not outlive the service.
    std::unique_ptr<session> expect(link_end end);
    std::unique_ptr<session> connect(link_end end, const invitation& ticket);
    /// A driver may make the removal of a device wait until everybody has closed it.
    void forget_dead_devices() { driver_->forget_dead_devices(); }
    /// Its sessions have failed, and only a new service can make others.
    [[nodiscard]] bool is_broken() const noexcept { return manager_.is_broken(); }

private:
    void advance();
    std::unique_ptr<session> timed(std::unique_ptr<session> link);

    std::unique_ptr<driver> driver_;
    failure_log log_;
    manager manager_;
    std::optional<fd_watch> events_;
    timer deadline_;
};

}  // namespace usersmc::cm
