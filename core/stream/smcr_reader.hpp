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

    /// The ring's size is a power of two.
    smcr_reader(stream_state& mine, std::span<std::byte> ring) noexcept : mine_{mine}, ring_{ring} {}

    [[nodiscard]] bool is_closed() const noexcept { return phase_ == phase::closed; }
    /// Whether the socket holds, or may yet get, anything but the rest of the stream.
    [[nodiscard]] bool spoils_socket() const noexcept;
    [[nodiscard]] std::size_t in_ring(const peer_news& peer) const noexcept;

    /// False until the writer has answered the last offer.
    bool offer(const peer_news& peer, tcp_port& tcp) noexcept;
    void withdraw() noexcept;
    /// The socket is worth asking, though the writer has not said so.
    void stir() noexcept { stirred_ = true; }
    view look(const peer_news& peer, tcp_port& tcp) noexcept;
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
