#pragma once
#include <optional>
#include <span>

#include "core/stream/lane_capacity.hpp"
#include "core/stream/smcr_marker.hpp"
#include "core/stream/stream_state.hpp"
#include "core/stream/tcp_port.hpp"

namespace usersmc {

/// The sending end of an RDMA lane. It keeps each byte until the reader has consumed it, so that it can send
/// the rest on TCP at any moment. It changes `mine`, which the caller passes on to the peer. One caller at a
/// time; nothing blocks.
class smcr_writer {
public:
    explicit smcr_writer(stream_state& mine) noexcept : mine_{mine} {}

    [[nodiscard]] bool is_open() const noexcept { return open_; }
    [[nodiscard]] bool has_offer(const peer_news& peer) const noexcept;
    /// The lane is open, and the reader no longer wants it or cannot be reached.
    [[nodiscard]] bool must_take_back(const peer_news& peer) const noexcept;
    [[nodiscard]] std::size_t unread(const peer_news& peer) const noexcept;
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_.for_any_send(); }
    /// How many of `size` bytes the open lane would take.
    [[nodiscard]] std::size_t room_for(const peer_news& peer, std::size_t size) const noexcept {
        return has_tail() ? 0 : capacity_.fit(size, unread(peer));
    }
    [[nodiscard]] std::size_t tail() const noexcept { return tail_; }
    [[nodiscard]] bool has_tail() const noexcept { return tail_ > 0; }

    /// Every earlier byte on `tcp` has been acknowledged. The reader hears of the lane with its first byte.
    /// The size of `ring` is a power of two, and no less than `window`.
    bool open(const peer_news& peer, tcp_port& tcp, std::span<std::byte> ring, std::size_t window) noexcept;
    /// Returns how many bytes fitted. The lane is open.
    std::size_t write(const peer_news& peer, io_cursor& from) noexcept;
    /// Closes the open lane, and returns how many bytes went on TCP. A reader that has left gets no
    /// marker, which its closed socket would answer with a reset.
    ///
    /// The socket may refuse some of the bytes. Then it returns nothing: that *tail* stays in the ring, the
    /// lane counts as open and full, and each further call sends what it can.
    std::optional<std::size_t> take_back(const peer_news& peer, tcp_port& tcp) noexcept;
    /// Refuses an offer that was withdrawn unused, so that the reader may make another.
    void answer_withdrawal(const peer_news& peer) noexcept;

private:
    void flush(tcp_port& tcp) noexcept;

    stream_state& mine_;
    std::span<std::byte> ring_;
    lane_capacity capacity_;
    bool open_ = false;
    std::uint8_t offer_ = 0;
    std::uint64_t tcp_position_ = 0;
    std::uint64_t start_ = 0;
    std::uint64_t resume_at_ = 0;
    /// The last bytes of the marker and the ring from `resume_at_`.
    std::size_t tail_ = 0;
    std::byte first_byte_{};
};

}  // namespace usersmc
