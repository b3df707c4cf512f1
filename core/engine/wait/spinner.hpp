#pragma once
#include "base/sys.hpp"
#include "core/engine/entry.hpp"
#include "core/socket/connection.hpp"
#include "core/socket/wait_policy.hpp"

namespace usersmc {

/// Tells the policy if a call on `ours`, which is locked, had to wake the peer.
inline void note_wake(connection& ours) noexcept {
    if (ours.lanes() == nullptr) return;
    if (const duration cost = ours.lanes()->take_waking_time(); cost > duration{})
        own_thread.waits.woke_peer(cost);
}

/// Also tells the peer of `ours`, which is locked, how this thread waits.
inline peer_hint hint_from_peer(connection& ours, int cpu) noexcept {
    if (ours.lanes() == nullptr) return {};
    return ours.lanes()->trade_hints(cpu, own_thread.waits.leads_trial());
}

/// One wait's use of the thread's policy.
class spinner {
public:
    /// For each connection that the first look finds on a lane, while it is locked.
    void consider(connection& ours) noexcept {
        if (has_begun_) return;
        if (cpu_ < 0) cpu_ = front_end::current_cpu();
        const peer_hint peer = hint_from_peer(ours, cpu_);
        // Spinning pays if any peer can run meanwhile.
        if (!peer.shares_cpu) peers_ = {.leads_trial = peers_.leads_trial || peer.leads_trial};
    }

    /// After a look that found nothing: whether to look again rather than sleep.
    bool keep_looking(instant now, bool on_lane) noexcept {
        if (!on_lane || own_thread.signals.interrupted) return false;
        if (!has_begun_) {
            has_begun_ = true;
            start_ = now;
            plan_ = own_thread.waits.choose(now, peers_);
            if (plan_.yield) {
                sys::call(SYS_sched_yield);
                own_thread.waits.yielded(now, clock_now());
                return true;
            }
        }
        return now - start_ < plan_.spin;
    }

    [[nodiscard]] bool has_begun() const noexcept { return has_begun_; }
    /// Spinning could not have helped a wait that something other than a lane has ended.
    void finish(instant now, bool by_lane) const noexcept {
        if (has_begun_) own_thread.waits.finished(plan_, start_, now, by_lane);
    }

private:
    instant start_{};
    wait_policy::plan plan_;
    peer_hint peers_{.shares_cpu = true};
    int cpu_ = -1;
    bool has_begun_ = false;
};

}  // namespace usersmc
