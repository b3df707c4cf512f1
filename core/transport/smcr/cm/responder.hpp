#pragma once
#include "core/transport/smcr/cm/request.hpp"
#include "core/transport/smcr/cm/session.hpp"

namespace usersmc::cm {

inline constexpr duration token_life = 10s;

/// Rejects a connection request. The caller still has to destroy its id.
void refuse(driver& cm, id request, refusal why);

/// The server's session: waits for the one request that brings its token, and accepts it.
class responder final : public session {
public:
    /// It is in `responders` for as long as it lives.
    responder(event_channel& channel, std::vector<responder*>& responders, link_end end);
    ~responder() override;

    /// Makes its ticket, whose token is live from now on.
    void wait_on(id listener);
    [[nodiscard]] bool waits_on(id listener) const noexcept { return listener_ == listener && !why_failed(); }
    [[nodiscard]] bool expects(id listener, const request& asked) const noexcept;
    /// Takes over the id of the request that it `expects`.
    void accept(id incoming, const request& asked);

private:
    void on_progress(rdma_cm_event_type type) override;

    std::vector<responder*>& responders_;
    /// Null once the token is spent.
    id listener_ = nullptr;
};

}  // namespace usersmc::cm
