#pragma once
#include <mutex>

#include "core/connection/on_tcp.hpp"
#include "core/connection/prospects.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/vfork.hpp"

namespace usersmc::io {

/// Keeps the sending lane of the connection behind a descriptor closed. While that descriptor is being closed
/// or replaced, the table and the kernel disagree about it, and another thread's write on it goes straight to
/// the socket.
class sending_on_tcp {
public:
    /// With nothing locked, inside an entry or not. `fd` is the one that `is_going`, or else its replacement.
    explicit sending_on_tcp(int fd, bool is_going = true) {
        if (!is_needed(fd)) return;
        in_library([&] {
            ours_ = look_up<socket_entry>(fd);
            if (!ours_) return;
            std::unique_lock guard{*ours_};
            ours_->lanes()->leave(diag::take_back_cause::close, false);
            on_tcp::enter_kernel(*ours_, direction::send);
            if (!ours_->is<state::joined>() || prospects::is_in_band(*ours_)) return;
            // Such a write would overtake a tail, or be lost to the reset that repeats draw.
            const stream_status now = ours_->lanes()->status(false);
            if (is_going && (now.sending.tail > 0 || now.awaits_repeats))
                return descriptors::disconnect_number(guard, fd);
            if (now.sending.tail == 0) return;
            guard.unlock();
            escape::suspend(*ours_, diag::take_back_cause::close);
        });
    }
    ~sending_on_tcp() noexcept(false) {
        if (!ours_) return;
        in_library([&] {
            const ref<socket_entry> ours = std::move(ours_);
            const std::lock_guard guard{*ours};
            on_tcp::leave_kernel(*ours, direction::send, 0, false);
        });
    }
    sending_on_tcp(const sending_on_tcp&) = delete;
    sending_on_tcp& operator=(const sending_on_tcp&) = delete;

    static bool is_needed(int fd) noexcept {
        const socket_entry* seen = glimpse<socket_entry>(fd);
        return seen != nullptr && seen->is_involved() && !vfork_child::is_running();
    }

private:
    template <class Work>
    static void in_library(Work work) {
        return called_by_program() ? inside(work) : work();
    }

    ref<socket_entry> ours_;
};

}  // namespace usersmc::io
