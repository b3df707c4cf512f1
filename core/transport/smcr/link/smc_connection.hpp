#pragma once
#include "core/transport/smcr/link/connection_state.hpp"

namespace usersmc::link {

class demultiplexer;

/// One connection's way through a link group, whichever link carries it. The owner fills the send ring and
/// empties the receive ring, and says so with `tell`. Any thread may call; nothing allocates, and the calls
/// for each message never wait for another connection.
class smc_connection {
public:
    smc_connection(demultiplexer& demux, connection_state& state, std::span<std::byte> send_ring,
                   std::span<std::byte> receive_ring) noexcept
        : demux_{demux}, state_{state}, send_ring_{send_ring}, receive_ring_{receive_ring} {}

    [[nodiscard]] std::uint32_t token() const noexcept { return state_.session.token(); }
    /// Byte n of a direction lives at n modulo its ring's size.
    [[nodiscard]] std::span<std::byte> send_ring() const noexcept { return send_ring_; }
    [[nodiscard]] std::span<std::byte> receive_ring() const noexcept { return receive_ring_; }
    [[nodiscard]] std::size_t peer_ring_size() const noexcept { return state_.session.peer_size(); }

    /// As of the last poll of the group.
    [[nodiscard]] peer_news news() noexcept;
    /// Polls the group first, unless another thread is at it.
    [[nodiscard]] peer_news recent_news() noexcept;
    /// Waits for its turn to poll.
    [[nodiscard]] peer_news fresh_news() noexcept;
    /// Sends what has changed, now or merged with what follows. `done_writing` and `closed` wait for the
    /// data.
    void tell(const stream_state& mine) noexcept;
    void request_consumer_cursor() noexcept;
    /// As if its last link had failed.
    void lose() noexcept;
    [[nodiscard]] traffic_counts counts() noexcept;

    /// Has the control thread make grown rings or give them up; the observer takes note when one is decided.
    /// A send ring is for the one that the peer's news names.
    void want_grown(grown_sizes wanted) noexcept;
    [[nodiscard]] grown_rings grown() noexcept;

    /// Null ends the calls, once this returns.
    void observe(connection_observer* observer) noexcept;
    /// Asks for one wake at the next of these `change` bits, or at a `notable` one.
    void arm(unsigned changes) noexcept;

private:
    template <class Change>
    void post_mail(Change change) noexcept;

    demultiplexer& demux_;
    connection_state& state_;
    std::span<std::byte> send_ring_;
    std::span<std::byte> receive_ring_;
};

}  // namespace usersmc::link
