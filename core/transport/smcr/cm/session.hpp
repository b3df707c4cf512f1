#pragma once
#include <functional>

#include "core/transport/smcr/cm/failure.hpp"

namespace usersmc::cm {

/// Below the six seconds that the other end waits for a CLC message.
inline constexpr duration connect_limit = 4s;

/// What the server's handshake tells the client, for one link.
struct invitation {
    endpoint listener;
    std::array<std::uint8_t, 6> token{};
};

/// Our side of a link.
struct link_end {
    std::string device;
    ip_address address;
    bool is_infiniband = false;
    /// In INIT, with its receives posted. It outlives the session.
    ibv_qp* pair = nullptr;
    /// Called when the session's state changes, perhaps from inside the call that started it. It must not
    /// destroy any session.
    std::function<void()> changed;
    std::uint8_t traffic_class = 0;
};

class session;

/// What the sessions on one of RDMA CM's event channels share.
struct event_channel {
    driver& cm;
    net_cookie net;
    failure_log& log;
    /// The time of the call that is under way.
    instant now;
    /// The driver no longer works.
    bool broken = false;
    /// Each is here for as long as it lives.
    std::vector<session*> sessions;
};

/// One link's connection through RDMA CM: its id, time limit and outcome. The steps to it are a `requester`'s
/// or a `responder`'s. Destroying it disconnects.
class session {
public:
    enum class state : std::uint8_t { connecting, established, failed };

    session(const session&) = delete;
    session& operator=(const session&) = delete;
    virtual ~session();

    [[nodiscard]] state current() const noexcept;
    /// Set once it has failed, or has lost the link.
    [[nodiscard]] const std::optional<failure>& why_failed() const noexcept { return failure_; }
    [[nodiscard]] const invitation& ticket() const noexcept { return ticket_; }
    /// The LIDs in use, on InfiniBand; otherwise empty.
    [[nodiscard]] const std::string& path() const noexcept { return path_text_; }

    /// What its events are about; null while it has none.
    [[nodiscard]] id cm_id() const noexcept { return id_; }
    [[nodiscard]] instant deadline() const noexcept { return deadline_; }
    void on_event(const event& news);
    /// False, with the session failed, if `status` is an error.
    bool check(int status);
    /// Adds to `what` where it happened, logs it and disconnects.
    void fail(failure what);

protected:
    session(event_channel& channel, link_end end, step first, duration limit);
    /// An event that reports no failure.
    virtual void on_progress(rdma_cm_event_type type) = 0;
    void become_established();

    event_channel& channel_;
    link_end end_;
    invitation ticket_;
    step step_;
    id id_ = nullptr;
    instant deadline_;
    std::string path_text_;

private:
    void disconnect() noexcept;

    std::optional<failure> failure_;
};

}  // namespace usersmc::cm
