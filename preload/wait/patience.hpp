#pragma once
#include <sched.h>

#include "base/sys.hpp"
#include "core/socket/connection.hpp"
#include "core/socket/wait_policy.hpp"
#include "preload/runtime/signals.hpp"

namespace usersmc {

[[gnu::tls_model("initial-exec")]] inline constinit thread_local wait_policy this_thread_waits;

/// Tells the policy if a call on `ours`, which is locked, had to wake the peer.
inline void note_wake(connection& ours) noexcept {
    if (ours.lanes() != nullptr && ours.lanes()->take_woke_peer()) this_thread_waits.woke_peer();
}

/// One wait's use of the thread's policy.
class patience {
public:
    /// For each connection that the first look finds on a lane, while it is locked.
    void consider(connection& ours) noexcept {
        if (has_begun_) return;
        if (cpu_ < 0) cpu_ = sched_getcpu();
        // Spinning pays if any peer can run meanwhile.
        peer_elsewhere_ = ours.lanes() == nullptr || !ours.lanes()->shares_cpu(cpu_) || peer_elsewhere_;
    }

    /// After a look that found nothing: whether to look again rather than sleep.
    bool keep_looking(instant now, bool on_lane) noexcept {
        if (!on_lane || signals::state.interrupted) return false;
        if (!has_begun_) {
            has_begun_ = true;
            start_ = now;
            const wait_policy::plan plan = this_thread_waits.choose(now, !peer_elsewhere_);
            spin_until_ = now + plan.spin;
            if (plan.yield) {
                sys::call(SYS_sched_yield);
                this_thread_waits.yielded(now, clock_now());
                return true;
            }
        }
        return now < spin_until_;
    }

    [[nodiscard]] bool has_begun() const noexcept { return has_begun_; }
    /// Spinning could not have helped a wait that something other than a lane has ended.
    void finish(instant now, bool by_lane) const noexcept {
        if (has_begun_) this_thread_waits.finished(start_, now, by_lane);
    }

private:
    instant start_{};
    instant spin_until_{};
    int cpu_ = -1;
    bool has_begun_ = false;
    bool peer_elsewhere_ = false;
};

}  // namespace usersmc
