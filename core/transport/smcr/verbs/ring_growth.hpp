#pragma once
#include "core/transport/smcr/link/smc_connection.hpp"

namespace usersmc::verbs {

/// How many bytes one direction may have unread, and what keeps that from growing.
struct window {
    std::size_t size = 0;
    diag::window_limit limit{};
    bool operator==(const window&) const = default;
};

/// Agrees on grown rings with the peer, for both directions. The reader makes its ring and names it; the
/// writer makes its own, and answers with the window that it can fill; the reader's next offer is of the
/// grown ring. The reader gives it up once no lane is in it, and the writer follows.
///
/// It changes `mine`, which the caller passes on to the peer.
class ring_growth {
public:
    ring_growth(link::smc_connection& line, stream_state& mine) noexcept;

    /// The reader would like a ring of `size`, or with 0 only its first.
    void wish(std::size_t size) noexcept { wish_ = size; }
    /// Whether a wish is being worked on.
    [[nodiscard]] bool is_pending() const noexcept { return wish_ != 0 && !is_agreed_; }
    [[nodiscard]] bool is_agreed() const noexcept { return is_agreed_; }
    /// `reader_rests` says that the writer has answered the last offer, and its lane is over. Returns whether
    /// it has changed what the reader should offer.
    bool follow(const peer_news& peer, bool reader_rests, bool writer_is_open) noexcept;

    [[nodiscard]] std::span<std::byte> ring_to_offer() const noexcept {
        return is_agreed_ ? has_.receive.bytes : line_.receive_ring();
    }
    /// For the peer's offer. Empty if that is of a ring that was never agreed.
    [[nodiscard]] std::span<std::byte> ring_to_fill(const peer_news& peer) const noexcept {
        return peer.lane.offers_grown ? has_.send.bytes : line_.send_ring();
    }
    [[nodiscard]] window sending(bool is_grown) const noexcept;
    [[nodiscard]] window receiving(const peer_news& peer) const noexcept;

private:
    [[nodiscard]] std::size_t first_window(const peer_news& peer) const noexcept {
        return line_.receive_ring().size() >> peer.lane.first_halvings;
    }
    void follow_as_reader(const peer_news& peer, bool rests) noexcept;
    void follow_as_writer(const peer_news& peer, bool is_open) noexcept;

    link::smc_connection& line_;
    stream_state& mine_;
    std::size_t wish_ = 0;
    link::grown_sizes wanted_;
    link::grown_rings has_;
    bool is_agreed_ = false;
    /// As of the last wish of each direction.
    diag::window_limit send_limit_{};
    diag::window_limit receive_limit_{};
};

}  // namespace usersmc::verbs
