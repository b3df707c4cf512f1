#pragma once
#include "core/transport/smcr/cm/acceptor.hpp"

namespace usersmc::cm {

/// Connects queue pairs: gives each of a driver's events to its session, and keeps the time limits. Time is
/// passed in; one thread. It outlives its sessions.
class manager {
public:
    manager(driver& cm, net_cookie net, failure_log& log) noexcept
        : channel_{.cm = cm, .net = net, .log = log} {}

    /// Server: waits for the one request that brings the session's ticket.
    std::unique_ptr<session> expect(link_end end, instant now);
    /// Client. `ticket` is untrusted.
    std::unique_ptr<session> connect(link_end end, const invitation& ticket, instant now);

    /// Handles the driver's events, and the time limits.
    void advance(instant now);
    [[nodiscard]] instant deadline() const noexcept;
    /// The driver no longer works, as after setuid, and every session has failed.
    [[nodiscard]] bool is_broken() const noexcept { return channel_.broken; }

private:
    void on_event(const event& news);

    event_channel channel_;
    acceptor acceptor_{channel_};
};

}  // namespace usersmc::cm
