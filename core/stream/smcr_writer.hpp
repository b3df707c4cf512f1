#pragma once
#include <span>

#include "core/stream/lane_capacity.hpp"
#include "core/stream/stream_state.hpp"
#include "core/stream/tcp_port.hpp"

namespace usersmc {

/// The sending end of an RDMA lane. It keeps each byte until the reader has consumed it, so that it can send
/// the rest on TCP at any moment. It changes `mine`, which the caller passes on to the peer. One caller at a
/// time; nothing blocks.
class smcr_writer {
public:
    /// Both sizes are powers of two.
    smcr_writer(stream_state& mine, std::span<std::byte> ring, std::size_t peer_ring_size) noexcept;

    [[nodiscard]] bool is_open() const noexcept { return open_; }
    [[nodiscard]] bool has_offer(const peer_news& peer) const noexcept;
    /// The lane is open, and the reader no longer wants it or cannot be reached.
    [[nodiscard]] bool must_take_back(const peer_news& peer) const noexcept;
    [[nodiscard]] std::size_t unread(const peer_news& peer) const noexcept;
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_.for_any_send(); }

    /// Every earlier byte on `tcp` has been acknowledged. The reader hears of the lane with its first byte.
    bool open(const peer_news& peer, tcp_port& tcp) noexcept;
    /// Returns how many bytes fitted. The lane is open.
    std::size_t write(const peer_news& peer, io_cursor& from) noexcept;
    /// Closes the open lane, and returns how many bytes went on TCP. A reader that has left gets no
    /// marker, which its closed socket would answer with a reset.
    std::size_t take_back(const peer_news& peer, tcp_port& tcp) noexcept;
    /// Refuses an offer that was withdrawn unused, so that the reader may make another.
    void answer_withdrawal(const peer_news& peer) noexcept;

private:
    stream_state& mine_;
    std::span<std::byte> ring_;
    std::size_t limit_;
    lane_capacity capacity_;
    bool open_ = false;
    std::uint8_t offer_ = 0;
    std::uint64_t tcp_position_ = 0;
    std::uint64_t start_ = 0;
    std::byte first_byte_{};
};

}  // namespace usersmc
