#pragma once
#include "base/mutex.hpp"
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

/// What passes between a connection's owner and the data path. Its lock is taken last, and only for copies.
struct mailbox {
    mutex lock;
    peer_news heard;
    /// The `change` bits at which to wake the observer.
    unsigned armed = 0;
    stream_state to_tell;
    bool wants_cursor = false;
    bool has_mail = false;
};

/// What the data path keeps for one connection, under the group's lock but for `mail`.
struct connection_state {
    cdc_session session;
    std::array<routes, slot_count> ways{};
    /// The link that carries it.
    slot on = 0;
    connection_observer* observer = nullptr;
    mailbox mail;
    /// Belongs to the group's lock while `mail` has any.
    connection_state* next_caller = nullptr;
    grown_sizes wanted;
    bool released = false;
    /// It has moved to another link, and posts nothing yet.
    bool held = false;
};

}  // namespace usersmc::link
