#pragma once
#include <memory>
#include <string_view>

#include "base/address.hpp"
#include "core/diag/reason.hpp"
#include "core/socket/tcp_end.hpp"
#include "core/transport/stream.hpp"
#include "core/wire/clc.hpp"

namespace usersmc {

/// One connection's CLC exchange, as a fabric sees it, whether it runs over a Unix socket or in band.
/// Control thread only. It outlives its fabric_handshake, and is never destroyed from inside these calls.
class clc_exchange {
public:
    [[nodiscard]] virtual const flow& connection_flow() const noexcept = 0;
    /// Tells peer processes apart where CLC's own ids cannot be trusted; 0 in band. Part of a group's key.
    [[nodiscard]] virtual std::uint64_t peer_key() const noexcept = 0;
    [[nodiscard]] virtual bool peer_is_kernel() const noexcept = 0;
    /// The socket's own.
    [[nodiscard]] virtual std::uint8_t traffic_class() const noexcept = 0;
    /// For the stream, which may use it once it has been given to the connection.
    virtual tcp_end& own_end() noexcept = 0;
    /// Sends the server's Accept or the client's Confirm.
    virtual void send(const clc::message& message) = 0;
    /// Ends the exchange with the connection on `lanes`.
    virtual void succeed(std::unique_ptr<stream> lanes, std::uint32_t link_group) = 0;
    /// Ends the exchange with a Decline, and records why.
    virtual void decline(diag::reason why, std::string_view detail) = 0;

protected:
    ~clc_exchange() = default;
};

/// A fabric's side of one exchange. Each step may answer later. Destroying it abandons the exchange.
class fabric_handshake {
public:
    virtual ~fabric_handshake() = default;
    /// Client: adds this fabric's offer, or declines and returns false.
    virtual bool fill_proposal(clc::proposal& proposal) = 0;
    /// Server: sends an Accept, or declines.
    virtual void on_proposal(const clc::proposal& proposal) = 0;
    /// Client: sends a Confirm and succeeds, or declines.
    virtual void on_accept(const clc::message& accept) = 0;
    /// Server: succeeds, or declines.
    virtual void on_confirm(const clc::message& confirm) = 0;
    /// The peer's Decline has arrived; the handshake is destroyed next.
    virtual void on_decline() {}
};

/// Owns the link groups of one kind. Lives in the control plane, and is destroyed after its streams.
class fabric {
public:
    virtual ~fabric() = default;
    virtual std::unique_ptr<fabric_handshake> begin(clc_exchange& exchange) = 0;
    /// The peer process behind clc_exchange::peer_key is gone.
    virtual void peer_gone(std::uint64_t peer_key) = 0;
    /// Called by waiting threads of the program, with no connection locked: collects what has arrived and
    /// wakes its watchers. Cheap unless `thorough`, which follows a sleep. Never blocks.
    virtual void poll(bool thorough) noexcept = 0;
    /// Lets one sleeping thread at a time take the fabric's interrupts itself. Returns a descriptor for it to
    /// sleep on too, or -1. `sleeper` only tells threads apart.
    virtual int lead(const void* /*sleeper*/) noexcept { return -1; }
    virtual void stop_leading(const void* /*sleeper*/, bool /*was_interrupted*/) noexcept {}
    /// Any thread of the fabric's own runs only while the control thread does. False if it cannot be started.
    virtual bool resume() noexcept { return true; }
    virtual void rest() noexcept {}
};

}  // namespace usersmc
