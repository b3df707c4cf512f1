#pragma once
#include "base/cpu.hpp"
#include "core/connection/connection.hpp"

namespace usersmc::io {

/// Gives a thread's sends their stamps. A run of sends on one lane shares the first one's.
class send_order {
public:
    /// With `ours` locked.
    void before_send(connection& ours) noexcept {
        wait_hints* hints = ours.current_stream().hints;
        if (hints == nullptr || (&ours == last_ && is_in_run_)) return;
        if (&ours != last_ && last_ != nullptr) after_ |= send_stamp::after_lane;
        hints->next_stamp = send_stamp::at(cpu::ticks(), std::exchange(after_, 0));
        last_ = &ours;
        is_in_run_ = true;
    }
    /// Bytes or an end have gone out on the TCP socket `fd`.
    void used_kernel(int fd) noexcept {
        after_ |= send_stamp::after_kernel;
        kernel_fd_ = fd;
        is_in_run_ = false;
    }
    /// An answer shows that the peer has seen what went through the kernel.
    void received(int fd) noexcept {
        if (fd == kernel_fd_) after_ &= ~send_stamp::after_kernel;
        is_in_run_ = false;
    }

private:
    const connection* last_ = nullptr;
    std::uint64_t after_ = 0;
    int kernel_fd_ = -1;
    bool is_in_run_ = false;
};

}  // namespace usersmc::io
