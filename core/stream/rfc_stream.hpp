#pragma once
#include <cerrno>
#include <span>

#include "core/stream/io_cursor.hpp"
#include "core/stream/stream_state.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

/// Both directions of a connection as RFC 7609 has them: on the rings from the first byte to the last, with
/// ends, resets and urgent data as CDC flags. It answers as a TCP socket would. One caller at a time; nothing
/// blocks. The caller passes on the peer's news with `hear`, and `mine` after any call.
class rfc_stream {
public:
    /// Both sizes are powers of two.
    rfc_stream(std::span<std::byte> send_ring, std::span<std::byte> receive_ring) noexcept
        : send_ring_{send_ring}, receive_ring_{receive_ring} {}

    void hear(const peer_news& news) noexcept;
    [[nodiscard]] const stream_state& mine() const noexcept { return mine_; }

    /// With `urgent`, the last byte of `from` is urgent data. Returns lane, would_block or failed.
    transfer send(io_cursor& from, bool urgent) noexcept;
    /// Returns lane, would_block, end or failed. Stops at the urgent mark.
    transfer receive(io_cursor& into, bool peek) noexcept;
    transfer receive_urgent(io_cursor& into, bool peek) noexcept;
    /// SO_OOBINLINE.
    void set_urgent_inline(bool is_inline) noexcept { urgent_inline_ = is_inline; }
    [[nodiscard]] bool at_urgent_mark() const noexcept;

    /// What poll() would say, with `low_water` bytes counting as readable.
    [[nodiscard]] unsigned events(std::size_t low_water) const noexcept;
    /// Bytes that one `send` would take, while it can.
    [[nodiscard]] std::size_t room() const noexcept;
    [[nodiscard]] bool can_send() const noexcept { return !reset_ && !mine_.done_writing && !peer_.closed; }
    /// Bytes that one `receive` could return.
    [[nodiscard]] std::size_t available() const noexcept;
    [[nodiscard]] std::uint64_t arrived() const noexcept { return peer_.produced; }
    /// Bytes that have not reached the peer's ring.
    [[nodiscard]] std::size_t undelivered() const noexcept { return mine_.produced - peer_.delivered; }
    /// Bytes that the peer has yet to read, and still can.
    [[nodiscard]] std::size_t unread() const noexcept;
    int take_error() noexcept;
    /// A call that had already moved bytes took the reset, which is left for the next one.
    void keep_reset() noexcept { error_ = ECONNRESET; }

    void shut_down(bool receiving, bool sending) noexcept;
    /// Like TCP, it aborts if bytes are unread.
    void close() noexcept;
    /// Resets both ends.
    void abort() noexcept;
    /// The connection is broken, whatever the peer may still say.
    void lose() noexcept;

private:
    void reset(int error) noexcept;
    void pass_urgent_byte() noexcept;
    [[nodiscard]] bool has_urgent_ahead() const noexcept { return urgent_end_ > mine_.consumed; }
    [[nodiscard]] bool has_ended() const noexcept { return shut_receive_ || saw_end_ || reset_; }

    std::span<std::byte> send_ring_;
    std::span<std::byte> receive_ring_;
    stream_state mine_{.wants_receipts = true};
    peer_news peer_;
    /// The stream position after the latest urgent byte, or 0.
    std::uint64_t urgent_end_ = 0;
    std::byte urgent_byte_{};
    bool urgent_unread_ = false;
    bool urgent_inline_ = false;
    bool shut_receive_ = false;
    /// The peer's stream is complete, whatever follows.
    bool saw_end_ = false;
    bool reset_ = false;
    int error_ = 0;
};

}  // namespace usersmc
