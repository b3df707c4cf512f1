#pragma once
#include <optional>
#include <span>

#include "core/stream/stream_state.hpp"
#include "core/stream/tcp_port.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

/// The receiving end of an RDMA lane. The stream is: TCP up to the position that the writer names, then the
/// ring, then TCP again, less the marker and whatever it repeats of the ring (see smcr_marker).
///
/// It changes `mine`, which the caller passes on to the peer. One caller at a time; nothing blocks.
class smcr_reader {
public:
    struct view {
        lane_state state = lane_state::closed;
        std::size_t available = 0;
        /// The socket ended short of the lane's bytes, so an error follows `available`.
        bool cut_short = false;
    };

    explicit smcr_reader(stream_state& mine) noexcept : mine_{mine} {}

    [[nodiscard]] bool is_closed() const noexcept { return phase_ == phase::closed; }
    [[nodiscard]] bool has_lane() const noexcept { return phase_ >= phase::open; }
    /// Whether its next bytes are the ring's, and it has seen no sign of a take-back.
    [[nodiscard]] bool is_calm() const noexcept {
        return phase_ == phase::open && ahead_ == 0 && !stirred_ && mine_.lane.offer_stands;
    }
    /// The writer has answered the last offer, and that lane is over.
    [[nodiscard]] bool rests(const peer_news& peer) const noexcept {
        return is_closed() && peer.lane.answer == mine_.lane.offer && !peer.lane.open && !peer.lane.has_tail;
    }
    /// The socket is yet to get bytes that have been read from the ring.
    [[nodiscard]] bool awaits_repeats() const noexcept { return phase_ == phase::ending && spoils_socket(); }
    /// The writer has closed with a tail unsent, so the socket's reset stands for the end of the stream.
    [[nodiscard]] bool ends_in_ring() const noexcept { return ends_in_ring_; }
    /// Whether the socket holds, or may yet get, anything but the rest of the stream.
    [[nodiscard]] bool spoils_socket() const noexcept;
    [[nodiscard]] std::size_t in_ring(const peer_news& peer) const noexcept;

    /// False unless it `rests`. The ring's size is a power of two.
    bool offer(const peer_news& peer, tcp_port& tcp, std::span<std::byte> ring) noexcept;
    void withdraw() noexcept;
    /// The socket is worth asking, though the writer has not said so.
    void stir() noexcept { stirred_ = true; }
    /// A reader that `must_leave` gives the ring up as soon as the socket is sure to go on from there.
    view look(const peer_news& peer, tcp_port& tcp, bool must_leave = false) noexcept;
    transfer receive(const peer_news& peer, tcp_port& tcp, io_cursor& into, bool peek) noexcept;

private:
    enum class phase : std::uint8_t { closed, offered, open, ending, cut_short };

    void follow(const peer_news& peer, tcp_port& tcp) noexcept;
    void follow_offer(const peer_news& peer) noexcept;
    void follow_replay(const peer_news& peer, tcp_port& tcp) noexcept;
    bool locate_replay(tcp_port& tcp, std::size_t& waiting) noexcept;
    transfer read_socket(tcp_port& tcp, io_cursor& into, bool peek) noexcept;
    transfer report_cut(tcp_port& tcp) noexcept;
    void close() noexcept;

    stream_state& mine_;
    std::span<std::byte> ring_;
    phase phase_ = phase::closed;
    bool stirred_ = false;
    bool ends_in_ring_ = false;
    /// While offered: how many bytes have ever been read from the socket.
    std::uint64_t tcp_position_ = 0;
    /// Bytes in the socket that come before the lane's.
    std::size_t ahead_ = 0;
    std::uint64_t start_ = 0;
    std::byte first_byte_{};
    /// The place in the lane of the socket's next byte after those ahead, once the writer has taken back.
    std::optional<std::uint64_t> replay_;
};

}  // namespace usersmc
