#pragma once
#include <cstdint>

#include "core/stream/io_cursor.hpp"

namespace usersmc {

/// What the lane state machines may do to the program's TCP socket. Nothing here blocks or raises SIGPIPE;
/// a failure is a negative errno. The simulation supplies a fake.
class tcp_port {
public:
    /// recv(): the count (the cursor moves on by it), 0 at the end of the stream, or -EAGAIN.
    virtual long receive(io_cursor& into, bool peek) noexcept = 0;
    /// Sends as much of `bytes` as the socket can be made to take, pushes it out, and returns whether that
    /// was all. The cursor moves on by what was sent.
    [[nodiscard]] virtual bool flush(io_cursor& bytes) noexcept = 0;
    /// Bytes waiting to be read (SIOCINQ). Leaves a pending error alone.
    virtual std::size_t unread() noexcept = 0;
    /// Bytes that the peer's kernel has not acknowledged (SIOCOUTQ).
    virtual std::size_t unsent() noexcept = 0;
    /// The kernel's own counts of stream bytes, whoever moved them: acknowledged by the peer, and received.
    virtual std::uint64_t total_acknowledged() noexcept = 0;
    virtual std::uint64_t total_received() noexcept = 0;
    /// The bytes that the socket has accepted for sending.
    std::uint64_t total_written() noexcept {
        for (;;) {
            const std::uint64_t acknowledged = total_acknowledged();
            const std::size_t queued = unsent();
            if (queued == 0) return total_acknowledged();
            if (total_acknowledged() == acknowledged) return acknowledged + queued;
        }
    }
    /// True once no more bytes can arrive, after a FIN or a reset. Leaves a pending error alone.
    virtual bool ended() noexcept = 0;
    /// True once nothing can be sent either.
    virtual bool is_dead() noexcept { return ended(); }
    /// False also once its sending side has been shut down.
    [[nodiscard]] virtual bool can_send() const noexcept { return true; }
    /// While on, the death of this process resets the connection instead of ending the stream.
    virtual void reset_on_death(bool on) noexcept = 0;
    /// Another holder has switched that off, and the program may have changed the option since.
    virtual void forget_reset_on_death() noexcept {}
    /// Sends an acknowledgement that TCP was delaying.
    virtual void acknowledge_now() noexcept {}
    /// Resets the connection now, for every holder of the socket.
    virtual void abort() noexcept = 0;
    /// That has emptied the socket and its counts.
    [[nodiscard]] virtual bool was_aborted() const noexcept { return false; }

protected:
    ~tcp_port() = default;
};

}  // namespace usersmc
