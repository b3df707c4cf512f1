#pragma once
#include <mutex>

#include "base/sys.hpp"
#include "core/socket/clc_phase.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {

/// Waits for writers to take back what their readers have withdrawn. One time limit covers all the
/// connections of a fork or an exec, so a stopped peer delays it only once.
template <class Poll>
class settling {
public:
    /// `poll` lets the fabrics make progress.
    explicit settling(Poll poll) noexcept : poll_{poll}, start_{clock_now()} {}

    /// With the connection unlocked, after connection::leave_lanes.
    void for_connection(connection& ours) const noexcept {
        repeat(ours, [&](duration waited) { return ours.settle() || gives_up(ours, waited); });
    }

    /// The same, but a shared-memory writer that does not answer is soon left alone.
    void before_fork(connection& ours) noexcept {
        bool has_waited = false;
        repeat(ours, [&](duration waited) {
            if (ours.settle()) {
                if (has_waited) last_answer_ = waited;
                return true;
            }
            has_waited = true;
            return (ours.can_share_ring() && waited > last_answer_ + answer_time) || gives_up(ours, waited);
        });
    }

    /// With the connection unlocked, before connection::close.
    void before_close(connection& ours, diag::take_back_cause cause) const noexcept {
        repeat(ours, [&](duration waited) {
            // The CLC exchange has its own limits, and the program's first bytes wait for its end.
            if (ours.is_ready_to_close(cause)) return true;
            return waited > close_limit &&
                   (ours.inband().held() == nullptr || ours.inband().held()->kept() == 0);
        });
    }

private:
    static constexpr duration limit = 500ms;
    /// Giving up costs an RDMA connection a reset, and a lost link takes a second to notice.
    static constexpr duration rdma_limit = 3s;
    static constexpr duration close_limit = 200ms;
    /// A running writer mostly answers within this, and then an exec in the child finds every byte on TCP.
    static constexpr duration answer_time = 20ms;

    static bool gives_up(connection& ours, duration waited) noexcept {
        if (waited < (ours.needs_polling() ? rdma_limit : limit)) return false;
        ours.stop_settling();
        return true;
    }

    template <class IsDone>
    void repeat(connection& ours, IsDone is_done) const noexcept {
        for (duration pause = 20us;; pause = std::min<duration>(pause * 2, 5ms)) {
            {
                const std::lock_guard guard{ours};
                if (is_done(clock_now() - start_)) return;
            }
            const timespec time = to_timespec(pause);
            sys::call(SYS_nanosleep, &time, nullptr);
            poll_();
        }
    }

    Poll poll_;
    instant start_;
    duration last_answer_{};
};

}  // namespace usersmc
