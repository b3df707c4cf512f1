#pragma once
#include "core/engine/io/blocking_call.hpp"

namespace usersmc::io {

/// One sending call, whose bytes may come in several pieces.
class sender {
public:
    sender(socket_entry& ours, int fd, int flags) : call_{ours, fd, direction::send, flags}, ours_{ours} {}
    ~sender() { end_turn(); }
    sender(const sender&) = delete;
    sender& operator=(const sender&) = delete;

    /// These return the verdict if the call must end. First of all:
    std::optional<verdict> begin();
    /// Sends all of `from`, waiting if the call may.
    std::optional<verdict> send(io_cursor& from);
    /// Waits until the lane has room, in whole `units`, and says how much. 0 if the rest of the call, `size`
    /// in all, must go on TCP through `send`.
    std::optional<verdict> wait_for_room(std::size_t& room, std::size_t size, std::size_t unit = 1);
    /// For a call that only the kernel can judge, and that it may yet carry out. Nothing has been moved. With
    /// no way back to TCP it fails with `error`.
    verdict leave_lane_for_kernel(int error) noexcept;
    blocking_call& call() noexcept { return call_; }

private:
    bool may_tag() noexcept;
    bool may_leave_to_kernel(std::size_t size) noexcept;
    void end_turn() noexcept;

    blocking_call call_;
    socket_entry& ours_;
    bool owns_turn_ = false;
    bool is_long_ = false;
};

}  // namespace usersmc::io
