#pragma once
#include <optional>
#include <vector>

#include "core/connection/connection.hpp"
#include "core/negotiate/session.hpp"

/// A process proves that it is at the far end of a connection by returning, over its Unix socket, a nonce
/// that was sent by UDP to that end's address. Only the namespace that the connection reaches receives it,
/// whatever other namespaces use the same addresses. Translation can give two connections one four-tuple
/// within a namespace, so the two ends must then agree on the connection's fingerprint as well.
namespace usersmc::proof {

/// A UDP socket bound to the connection's own address, in the connection's namespace.
struct nonce_socket {
    static nonce_socket open(connection& beside) noexcept;

    hidden_fd fd;
    std::uint16_t port = 0;
    diag::reason failure = diag::reason::none;
};

/// Checks one peer's claim to one connection.
class verifier {
public:
    /// `on_proved` may destroy the verifier; it is never called from the constructor. With a `place`, its
    /// secret is the proof.
    verifier(reactor& loop, session& peer, connection& ours, const message::subject& about,
             const std::optional<clc::meeting>& place,
             std::function<void(session&, const session::proved_peer&)> on_proved);
    ~verifier();
    verifier(const verifier&) = delete;
    verifier& operator=(const verifier&) = delete;

    [[nodiscard]] session& peer() const noexcept { return peer_; }
    [[nodiscard]] std::uint32_t attempt() const noexcept { return attempt_; }
    [[nodiscard]] const message::subject& claim() const noexcept { return claim_; }
    /// What to record if the proof never comes; none while the peer has not even claimed the connection.
    [[nodiscard]] diag::reason doubt() const noexcept { return doubt_; }
    void on_port(const message::nonce_port& offer);
    [[nodiscard]] bool expects(const message::nonce_echo& echo) const noexcept {
        return echo.nonce == nonce_;
    }
    void on_echo(const message::nonce_echo& echo);

private:
    void step();
    void send_nonce(const message::nonce_port& offer) const noexcept;
    void conclude(session::proved_peer proved);

    session& peer_;
    connection& ours_;
    const message::subject claim_;
    const std::uint32_t attempt_;
    const bool has_met_;
    session::reach reach_;
    std::function<void(session&, const session::proved_peer&)> on_proved_;
    std::uint64_t nonce_;
    nonce_socket socket_;
    std::vector<message::nonce_port> offers_;
    diag::reason doubt_ = diag::reason::none;
    bool has_challenged_ = false;
    int turns_waited_ = 0;
    timer timer_;
};

/// These two need the connection locked. A client's, for the exchange `attempt`.
message::claim make_claim(connection& ours, std::uint32_t attempt) noexcept;
/// Whether a server's connection is the one that the client holds.
bool accepts_claim(connection& ours, const message::claim& claim, std::uint32_t attempt) noexcept;

/// Answers a challenge for a connection whose ends have a secret.
void answer_from_meeting(session& peer, connection& ours, const clc::meeting& place, std::uint32_t attempt);

/// Answers one challenge: echoes the nonces that reach our end's address.
class prover {
public:
    /// `socket` is open.
    prover(reactor& loop, session& peer, nonce_socket socket, net_cookie net, std::uint32_t attempt);
    [[nodiscard]] session& peer() const noexcept { return peer_; }
    /// True once after a nonce has come, which only the real peer can have sent.
    bool take_echoed() noexcept { return std::exchange(has_echoed_, false); }

private:
    void echo_nonce();

    session& peer_;
    hidden_fd socket_;
    net_cookie net_;
    std::uint32_t attempt_;
    bool has_echoed_ = false;
    fd_watch watch_;
};

}  // namespace usersmc::proof
