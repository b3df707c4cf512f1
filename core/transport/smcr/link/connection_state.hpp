#pragma once
#include "core/transport/smcr/link/cdc_session.hpp"

namespace usersmc::link {

/// Hears of a connection's changes: on any thread, under the group's lock, so it must not call the
/// connection.
class connection_observer {
public:
    /// A change that `smc_connection::arm` asked for.
    virtual void wake() noexcept = 0;
    /// The peer's flags or lane note changed, or the connection is lost.
    virtual void take_note() noexcept = 0;

protected:
    ~connection_observer() = default;
};

/// What the data path keeps for one connection, under the group's lock.
struct connection_state {
    cdc_session session;
    std::array<route, slot_count> routes{};
    /// The link that carries it.
    slot on = 0;
    connection_observer* observer = nullptr;
    /// The `change` bits at which to wake the observer.
    unsigned armed = 0;
    bool released = false;
    /// It has moved to another link, and posts nothing yet.
    bool held = false;
};

}  // namespace usersmc::link
