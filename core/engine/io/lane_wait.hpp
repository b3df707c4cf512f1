#pragma once
#include "core/engine/io/blocking_call.hpp"

/// The only place where a send waits for a lane rather than going on TCP.
namespace usersmc::io {

/// Under SMC_STRICT, and for a blocking send under SMC_SWITCH=early, holds a connection's first send until
/// its lane opens. Returns false when signal handlers have to run first; the send is then restarted, since
/// TCP would not have waited at all.
bool wait_before_first_send(blocking_call& call, socket_entry& ours);
/// No lane can open before the programs have sent bytes on TCP, from which the ends prove their connection.
inline bool needs_bytes_first(socket_entry& ours) noexcept {
    const fingerprint& identity = ours.identity();
    return ours.stage() == connection::phase::seeking &&
           (identity.wants_header() || identity.peer_needs_bytes);
}

}  // namespace usersmc::io
