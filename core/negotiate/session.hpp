#pragma once
#include <sys/socket.h>

#include <deque>
#include <map>

#include "base/hidden_fd.hpp"
#include "core/control/reactor.hpp"
#include "core/diag/reason.hpp"
#include "core/negotiate/messages.hpp"

namespace usersmc {

class session;

class session_listener {
public:
    /// `fd` is the descriptor that came with the message, if one did and we had a number for it.
    virtual void on_message(session& from, const message::body& body, hidden_fd fd) = 0;
    /// The listener destroys the session. `why` is none when the peer simply went away.
    virtual void on_closed(session& closed, diag::reason why) = 0;
    /// Whether one more descriptor may be in flight now.
    virtual bool may_pass_descriptor() = 0;

protected:
    ~session_listener() = default;
};

/// The Unix socket to one peer process. Sending never blocks, and never calls back.
class session {
public:
    /// What the peer has proved: it answers at an address, as seen from one of ours.
    struct reach {
        net_cookie net = 0;
        ip_address local;
        ip_address peer;
        auto operator<=>(const reach&) const = default;
    };
    struct proved_peer {
        net_cookie net = 0;
        bool wants_rdma = false;
        instant until{};
    };

    /// `listener_token` is that of the process whose Unix socket was dialled, ours or the peer's.
    session(reactor& loop, session_listener& listener, hidden_fd socket, std::uint64_t key,
            process_token listener_token, bool dialled);

    /// `fd` is only borrowed.
    void send(const message::body& body, int fd = -1);
    /// Ends the session after the current callback.
    void fail(diag::reason why);

    /// At most this many descriptors that we have sent have yet to be received.
    long descriptors_in_flight() noexcept;

    [[nodiscard]] std::uint64_t key() const noexcept { return key_; }
    [[nodiscard]] process_token listener_token() const noexcept { return listener_token_; }
    [[nodiscard]] bool we_dialled() const noexcept { return dialled_; }
    [[nodiscard]] const ucred& credentials() const noexcept { return credentials_; }

    /// The peer's own word, if it dialled.
    std::optional<process_token> peer_token;
    std::map<reach, proved_peer> proved;
    /// For each reach, how many proofs are under way.
    std::map<reach, int> proving;

private:
    struct outgoing {
        std::vector<std::byte> bytes;
        hidden_fd fd;
    };

    /// False if the message has to wait; then `send_backlog` will be called.
    bool try_send(std::span<const std::byte> bytes, int fd);
    void send_backlog();
    void receive_all();
    bool receive_one();

    session_listener& listener_;
    hidden_fd socket_;
    std::uint64_t key_;
    process_token listener_token_;
    bool dialled_;
    ucred credentials_{};
    std::deque<outgoing> backlog_;
    long in_flight_ = 0;
    std::optional<diag::reason> failure_;
    fd_watch watch_;
    timer closer_;
    timer retry_;
};

}  // namespace usersmc
