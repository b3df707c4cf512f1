#pragma once
#include <cstdint>

namespace usersmc {

/// How two usersmc ends open and close their lanes over RDMA. All zero towards any other peer.
struct lane_note {
    /// As reader: the number of the latest offer, and whether it still stands.
    std::uint8_t offer = 0;
    bool offer_stands = false;
    /// As writer: the latest offer that was used or refused, and whether its lane is still open.
    std::uint8_t answer = 0;
    bool open = false;
    /// As writer: grows when it waits for a TCP acknowledgement before it can open.
    std::uint8_t acknowledgement_requests = 0;
    /// As writer: how many bytes went on TCP before that lane's first.
    std::uint64_t tcp_position = 0;
    /// As writer: the lane has closed, but TCP has yet to accept some of its bytes.
    bool has_tail = false;

    /// As reader: log2 of the size of its grown ring, or 0; and whether the latest offer is of that ring.
    std::uint8_t grown_order = 0;
    bool offers_grown = false;
    /// As reader: TCP has proved faster than the window allows.
    bool prefers_tcp = false;
    /// As writer: log2 of how much of that ring it can use, or 0 until it knows; and whether its latest lane
    /// is in it.
    std::uint8_t window_order = 0;
    bool writes_grown = false;
    /// As writer: how often the reader's first ring must be halved to give its own, up to 7.
    std::uint8_t first_halvings = 0;
    bool operator==(const lane_note&) const = default;
};

/// All that one end of an SMC-R connection tells the other. Every CDC message carries the whole of it, so a
/// message may be merged with the next, or sent again on another link.
struct stream_state {
    /// Bytes ever put in the send ring, and ever taken from the receive ring.
    std::uint64_t produced = 0;
    std::uint64_t consumed = 0;
    bool writer_blocked = false;
    bool urgent_pending = false;
    bool urgent_present = false;
    /// Asks the peer to report every read. Linux answers a request only at its next read, if there is one.
    bool wants_receipts = false;
    bool done_writing = false;
    /// This end has left the connection and writes no more into the peer's ring.
    bool closed = false;
    bool aborted = false;
    lane_note lane;

    [[nodiscard]] bool has_left() const noexcept { return closed || aborted; }
    bool operator==(const stream_state&) const = default;
};

/// The other end, as last heard.
struct peer_news : stream_state {
    /// How many of our bytes are known to be in its ring.
    std::uint64_t delivered = 0;
    /// The value of `produced` just after its latest urgent byte, or 0.
    std::uint64_t urgent_end = 0;
    /// The key of its grown ring, and the slot of the link that the key is for.
    std::uint32_t grown_key = 0;
    std::uint8_t grown_key_link = 0;
    /// No link is left, or the peer broke the protocol: nothing more is heard.
    bool lost = false;
};

}  // namespace usersmc
