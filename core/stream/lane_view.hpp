#pragma once
#include "core/stream/send_stamp.hpp"
#include "core/stream/transfer.hpp"

namespace usersmc {

struct receive_view {
    lane_state state = lane_state::closed;
    /// Bytes that a receive would return.
    std::size_t available = 0;
    /// Nothing follows `available`, though the socket does not show a clean end.
    bool ended = false;
    /// The errno that follows `available`, though the socket does not show it.
    int error = 0;
    /// Of the oldest unread bytes on the lane, if the fabric carries stamps.
    send_stamp stamp;
};

struct send_view {
    lane_state state = lane_state::closed;
    /// While open: the bytes that the peer has not read, and how many there may be.
    std::size_t unread = 0;
    std::size_t capacity = 0;
    /// The bytes of a take-back that the socket has yet to accept. The lane counts as full meanwhile.
    std::size_t tail = 0;

    [[nodiscard]] bool is_crowded() const noexcept {
        return state == lane_state::open && unread > capacity / 2;
    }
};

}  // namespace usersmc
