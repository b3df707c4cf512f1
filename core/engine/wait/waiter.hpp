#pragma once
#include <sys/resource.h>

#include "base/sys.hpp"
#include "core/connection/connection.hpp"
#include "core/engine/entry.hpp"
#include "core/socket/wait_policy.hpp"

namespace usersmc {

/// Tells the thread's policy if a call on `ours`, which is locked, had to wake the peer.
[[gnu::always_inline]] inline void note_wake(connection& ours) noexcept {
    wait_hints* hints = ours.current_stream().hints;
    if (hints != nullptr && hints->waking_time > duration{}) [[unlikely]]
        own_thread.waits.woke_peer(std::exchange(hints->waking_time, {}));
}

/// What one look at the things that a call waits for has found.
struct finding {
    /// How many are ready, or a negative errno.
    long count = 0;
    /// One that is wanted is on an open lane, so spinning can pay.
    bool on_lane = false;
    /// A lane is among the ready ones. Spinning could not have helped a wait that something else has ended.
    bool by_lane = false;
    /// The kernel has been asked too, as it must be before a time-out is reported.
    bool is_whole = true;
};

/// The wait of a blocking call, poll, select or epoll: it looks, spins while the thread's policy allows, and
/// sleeps.
class waiter {
public:
    /// A `limit` of instant{} does not wait. `under` is the signal mask for its sleeps, or null.
    waiter(instant limit, const sigset_t* under) noexcept : deadline{limit}, mask{under} {}

    /// `sources.look(waiter)` gives a finding. `sources.sleep(waiter)` has the peers ring, and sleeps unless
    /// it finds that another look is due; it may give a negative errno. Returns the count or that errno.
    template <class Sources>
    long wait(Sources& sources) {
        for (;; now_ = is_spinning_ ? clock_now() : instant{}) {
            const finding found = sources.look(*this);
            if (found.count < 0) return found.count;
            if (found.count > 0 || (found.is_whole && is_late())) {
                if (has_begun_) finish(found.by_lane);
                return found.count;
            }
            is_spinning_ = is_late() || keeps_looking(found.on_lane);
            if (is_spinning_) {
                sys::relax();
            } else if (const long result = sources.sleep(*this); result < 0) {
                return result;
            }
        }
    }

    /// The time of this round. The clock is read only if somebody asks.
    instant now() noexcept { return now_ != instant{} ? now_ : now_ = clock_now(); }
    bool is_late() noexcept { return deadline == instant{} || (deadline != never && now() >= deadline); }
    [[nodiscard]] bool is_spinning() const noexcept { return is_spinning_; }
    /// For each connection that the first look finds on a lane, while it is locked.
    void consider(connection& ours) noexcept {
        if (has_begun_) return;
        if (cpu_ < 0) {
            cpu_ = front_end::current_cpu();
            own_thread.costs.wait_for(ours.ends.net, ours.current_stream().hints != nullptr);
        }
        const peer_hint peer = trade_hints(ours, cpu_);
        // Spinning pays if any peer can run meanwhile.
        if (!peer.shares_cpu) peers_ = {.leads_trial = peers_.leads_trial || peer.leads_trial};
    }

    /// The first moments of a wait, for a thread that has just asked its peer something: about two
    /// microseconds on one lane's cursor, with the connection locked. Returns whether bytes have come.
    static bool watch_briefly(connection& ours) noexcept {
        constexpr int pauses = 80;
        if (ours.current_stream().hints == nullptr) return false;
        const instant start = clock_now();
        const wait_policy::plan plan = choose_plan(start, trade_hints(ours, front_end::current_cpu()));
        if (plan.spin == duration{}) return false;
        const bool has_come = ours.current_stream().watch(pauses);
        if (own_thread.costs.times_brief_spin()) [[unlikely]] {
            own_thread.costs.wait_for(ours.ends.net, true);
            own_thread.costs.add(
                std::min<duration>(clock_now() - start, 10us) * wait_costs::brief_spins_per_sample, false);
        }
        if (!has_come) return false;
        own_thread.waits.finished(plan, start, start, true);
        return true;
    }

    const instant deadline;
    const sigset_t* const mask;

private:
    static wait_policy::plan choose_plan(instant now, peer_hint peers) noexcept {
        const wait_policy::plan plan = own_thread.waits.choose(now, peers);
        if (plan.spin != duration{} && own_thread.waits.contention.wants_sample(now)) [[unlikely]]
            sample_usage(now);
        return plan;
    }

    [[gnu::noinline]] static void sample_usage(instant now) noexcept {
        rusage used{};
        sys::call(SYS_getrusage, RUSAGE_THREAD, &used);
        const duration running = std::chrono::seconds{used.ru_utime.tv_sec + used.ru_stime.tv_sec} +
                                 std::chrono::microseconds{used.ru_utime.tv_usec + used.ru_stime.tv_usec};
        own_thread.waits.contention.sample(now, {running, used.ru_nvcsw, used.ru_nivcsw});
    }

    static peer_hint trade_hints(connection& ours, int cpu) noexcept {
        const wait_hints* hints = ours.current_stream().hints;
        return hints == nullptr ? peer_hint{} : hints->trade(cpu, own_thread.waits.leads_trial());
    }

    void finish(bool by_lane) noexcept {
        own_thread.waits.finished(plan_, start_, now(), by_lane);
        own_thread.costs.add(std::min(now() - start_, plan_.spin), !is_spinning_);
    }

    bool keeps_looking(bool on_lane) noexcept {
        if (!on_lane || own_thread.signals.interrupted) return false;
        if (!has_begun_) {
            has_begun_ = true;
            start_ = now();
            plan_ = choose_plan(start_, peers_);
            if (plan_.yield) {
                sys::call(SYS_sched_yield);
                own_thread.waits.yielded(start_, clock_now());
                return true;
            }
        }
        return now() - start_ < plan_.spin;
    }

    instant now_{};
    instant start_{};
    wait_policy::plan plan_;
    peer_hint peers_{.shares_cpu = true};
    int cpu_ = -1;
    bool has_begun_ = false;
    bool is_spinning_ = false;
};

}  // namespace usersmc
