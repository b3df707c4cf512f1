#pragma once
#include <functional>
#include <map>

#include "core/transport/smcr/cm/failure.hpp"

namespace usersmc::cm {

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
};

class manager;

/// One link's connection through RDMA CM. Destroying it disconnects.
class session {
public:
    enum class state : std::uint8_t { connecting, established, failed };

    session(manager& owner, link_end end) : owner_{owner}, end_{std::move(end)} {}
    session(const session&) = delete;
    session& operator=(const session&) = delete;
    ~session();

    [[nodiscard]] state current() const noexcept;
    /// Set once it has failed, or has lost the link.
    [[nodiscard]] const std::optional<failure>& why_failed() const noexcept { return failure_; }
    [[nodiscard]] const invitation& ticket() const noexcept { return ticket_; }
    /// The LIDs in use, on InfiniBand; otherwise empty.
    [[nodiscard]] const std::string& path() const noexcept { return path_text_; }

private:
    friend class manager;
    manager& owner_;
    link_end end_;
    invitation ticket_;
    step step_ = step::listen;
    id id_ = nullptr;
    /// While the token is live: the listener on which it is expected.
    id listener_ = nullptr;
    instant deadline_ = never;
    path_choice path_;
    std::string path_text_;
    std::optional<failure> failure_;
};

/// Connects queue pairs through a driver's events. Time is passed in; one thread. It outlives its sessions.
class manager {
public:
    /// Below the six seconds that the other end waits for a CLC message.
    static constexpr duration connect_limit = 4s;
    static constexpr duration token_life = 10s;

    manager(driver& cm, net_cookie net, failure_log& log) noexcept : cm_{cm}, net_{net}, log_{log} {}
    manager(const manager&) = delete;
    manager& operator=(const manager&) = delete;
    ~manager();

    /// Server: waits for the one request that brings the session's ticket.
    std::unique_ptr<session> expect(link_end end, instant now);
    /// Client. `ticket` is untrusted.
    std::unique_ptr<session> connect(link_end end, const invitation& ticket, instant now);

    /// Handles the driver's events, and the time limits.
    void advance(instant now);
    [[nodiscard]] instant deadline() const noexcept;
    /// The driver no longer works, as after setuid, and every session has failed.
    [[nodiscard]] bool is_broken() const noexcept { return broken_; }

private:
    friend class session;
    struct listener {
        std::string device;
        ip_address address;
    };

    std::unique_ptr<session> enrol(link_end end, instant deadline);
    int find_listener(const link_end& end, id& found);
    void on_event(const event& news);
    void on_request(const event& news);
    void on_listener_event(const event& news);
    void accept(session& link, lid told);
    void refuse(id request, refusal why);
    void resolve_route(session& link);
    void on_progress(session& link, rdma_cm_event_type type);
    /// False, with the session failed, if `status` is an error.
    bool check(session& link, int status);
    void fail(session& link, failure what);
    void release(session& link) noexcept;

    driver& cm_;
    net_cookie net_;
    failure_log& log_;
    std::vector<session*> sessions_;
    std::map<id, listener> listeners_;
    instant now_;
    bool broken_ = false;
};

}  // namespace usersmc::cm
