#pragma once
#include <algorithm>
#include <cstdint>

#include "base/clock.hpp"
#include "core/socket/cpu_contention.hpp"
#include "core/socket/peer_hint.hpp"

namespace usersmc {

/// How one thread waits for a lane: it spins only while spinning has been paying off. No I/O and no clock.
///
/// Where a wake-up takes longer than a short wait, two sleeping ends never see one and would stay asleep.
/// They get out by a trial: a few long spins, which one end leads and the other joins. A steady trickle looks
/// the same and gains nothing, so trials are paid for from a slowly earned credit.
class wait_policy {
public:
    struct plan {
        bool yield = false;  ///< Once, before sleeping.
        bool is_trial = false;
        duration spin{};
    };

    /// The dearer a wake-up, the more a trial can save, and the sooner the next is afforded.
    void woke_peer(duration cost) noexcept {
        woke_peer_ = true;
        // A waker that loses its CPU sees a cost of milliseconds, so the estimate rises only by doubling.
        wake_cost_ = std::min({cost, wake_cost_ * 2 + 10us, max_wake_cost});
        earn(wake_cost_ / 16);
    }
    [[nodiscard]] bool leads_trial() const noexcept { return tries_ > 0; }

    [[nodiscard]] plan choose(instant now, peer_hint peer) const noexcept {
        const bool joins = peer.leads_trial && is_brisk_ && credit_ > -credit_limit();
        if ((leads_trial() || joins) && !peer.shares_cpu) return {.is_trial = true, .spin = trial_spin()};
        // A peer that had to be woken after a pause is a trickle, and will sleep again.
        if (score_ < 2 || (woke_peer_ && now - last_end_ > short_wait)) return {};
        if (peer.shares_cpu) return {.yield = now >= yield_again_};
        const duration usual = woke_peer_ ? spin_after_waking : short_wait;
        if (savings_ >= usual || !contention.is_high(now)) return {.spin = usual};
        return {.spin = quick_score_ < 2 ? duration{} : break_even()};
    }

    /// Beside a busy loop a yield gives a whole time slice away.
    void yielded(instant start, instant end) noexcept {
        if (end - start > prompt_answer) yield_again_ = end + (end - start) * 100;
    }

    void finished(const plan& followed, instant start, instant end, bool by_lane) noexcept {
        const duration waited = end - start;
        score_ = by_lane && waited < short_wait ? std::min(score_ + 1, max_score) : score_ / 2;
        quick_score_ =
            by_lane && waited < break_even() ? std::min(quick_score_ + 1, max_score) : quick_score_ / 2;
        const duration saved = waited < followed.spin ? break_even() - waited : -followed.spin;
        savings_ = std::clamp<duration>(savings_ + saved, {}, most_savings);
        is_brisk_ = by_lane && waited < brisk_wait() && start - last_end_ < brisk_wait();
        earn(credit_per_wait);
        if (followed.is_trial) credit_ -= std::min(waited, followed.spin);
        if (leads_trial()) {
            tries_ = by_lane && waited < trial_spin() ? tries_ - 1 : 0;
        } else if (followed.spin == duration{} && is_brisk_ && credit_ > duration{}) {
            tries_ = tries_per_trial;
        }
        woke_peer_ = false;
        last_end_ = end;
    }

    /// While it is high, spinning must cost less in all than the sleeps that it saves.
    cpu_contention contention;

private:
    void earn(duration amount) noexcept { credit_ = std::min(credit_ + amount, credit_limit()); }

    /// The wait that costs as much CPU as a sleep. The sleeper pays about twice what its waker does.
    [[nodiscard]] duration break_even() const noexcept {
        return std::clamp<duration>(wake_cost_ * 3, 10us, 25us);
    }
    /// A round trip between sleepers holds two wake-ups, each paid for by both ends.
    [[nodiscard]] duration brisk_wait() const noexcept { return prompt_answer + wake_cost_ * 4; }
    [[nodiscard]] duration trial_spin() const noexcept { return brisk_wait() * 2; }
    /// Both ways: an end that has spent its credit on leading can still join its peer's trial.
    [[nodiscard]] duration credit_limit() const noexcept { return trial_spin() * 2; }

    static constexpr duration most_savings = 2ms;
    static constexpr duration short_wait = 50us;
    static constexpr duration spin_after_waking = 200us;
    static constexpr duration prompt_answer = 500us;
    static constexpr int max_score = 8;
    static constexpr duration max_wake_cost = 1ms;
    static constexpr int tries_per_trial = 6;
    static constexpr duration credit_per_wait = 500ns;

    instant last_end_{};
    instant yield_again_{};
    duration credit_{};
    /// What recent spins have cost less than sleeps would have.
    duration savings_{};
    duration wake_cost_{};
    int score_ = 0;
    int quick_score_ = 0;
    int tries_ = 0;
    bool woke_peer_ = false;
    bool is_brisk_ = false;  ///< The last wait and the pause before it were both brief.
};

}  // namespace usersmc
