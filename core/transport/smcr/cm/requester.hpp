#pragma once
#include "core/transport/smcr/cm/session.hpp"

namespace usersmc::cm {

/// The client's session: resolves the listener's address and a route to it, and connects.
class requester final : public session {
public:
    /// Starts at once, and may have failed already. `ticket` is untrusted.
    requester(event_channel& channel, link_end end, const invitation& ticket);

private:
    void on_progress(rdma_cm_event_type type) override;
    void resolve_route();
    void on_response();

    path_choice path_;
};

}  // namespace usersmc::cm
