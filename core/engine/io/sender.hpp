#pragma once
#include "core/engine/io/operation.hpp"

namespace usersmc::io {

/// What the steps of every sending call share. The call's bytes may come in several pieces.
class sender {
public:
    /// First in each step. Returns the answer if no byte may go yet.
    std::optional<step> begin(operation& call) {
        if (has_begun_) return std::nullopt;
        own_thread.batches.sent();
        if (!call.ours.has_sent || call.ours.mid_message) [[unlikely]] {
            if (const std::optional<step> wait = wait_to_begin(call)) return wait;
        }
        own_thread.sends.before_send(call.ours);
        has_begun_ = true;
        return std::nullopt;
    }
    /// After connection::send has answered `put`. Returns nothing once all of `from` has gone.
    std::optional<step> follow(operation& call, transfer put, io_cursor& from);
    /// Finds how much room the lane has, in whole `units`: 0 if the rest of the call, `size` in all, must go
    /// on TCP through `follow`. Returns the answer if there is none.
    std::optional<step> find_room(operation& call, std::size_t& room, std::size_t size, std::size_t unit = 1);
    /// For a call that only the kernel can judge, and that it may yet carry out. Nothing has been moved. With
    /// no way back to TCP it fails with `error`.
    static step leave_lane_for_kernel(operation& call, int error) noexcept;

private:
    std::optional<step> wait_to_begin(operation& call);
    std::optional<step> wait_for_first_lane(operation& call);
    bool may_leave_to_kernel(operation& call, std::size_t size) noexcept;

    bool has_begun_ = false;
    bool is_long_ = false;
    bool has_waited_ = false;
};

}  // namespace usersmc::io
