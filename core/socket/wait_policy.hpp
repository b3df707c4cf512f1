#pragma once
#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/clock.hpp"

namespace usersmc {

/// How one thread waits for a lane: it spins only while spinning has been paying off. No I/O and no clock.
class wait_policy {
public:
    struct plan {
        bool yield = false;  ///< Once, before sleeping.
        duration spin{};
    };

    void woke_peer() noexcept { woke_peer_ = true; }

    [[nodiscard]] plan choose(instant now, bool peer_shares_cpu) const noexcept {
        // A peer that had to be woken after a pause is a trickle, and will sleep again.
        if (heat_ < 2 || (woke_peer_ && now - last_end_ > short_wait)) return {};
        if (peer_shares_cpu) return {.yield = now >= yield_again_};
        return {.spin = woke_peer_ ? spin_after_waking : short_wait};
    }

    /// Beside a busy loop a yield gives a whole time slice away.
    void yielded(instant start, instant end) noexcept {
        if (end - start > prompt_answer) yield_again_ = end + (end - start) * 100;
    }

    void finished(instant start, instant end, bool by_lane) noexcept {
        if (++waits_ % waits_per_ration == 0) excuses_ = excuses_per_ration;
        // A slow answer from a peer that had to be woken is excused, or both ends could stay asleep for good.
        // A steady trickle looks the same and would spin all the time, so excuses are rationed.
        const bool prompt = std::exchange(woke_peer_, false) && start - last_end_ <= short_wait;
        bool is_short = by_lane && end - start < short_wait;
        if (by_lane && !is_short && prompt && end - start < prompt_answer && excuses_ > 0) {
            --excuses_;
            is_short = true;
        }
        heat_ = is_short ? std::min(heat_ + 1, max_heat) : heat_ / 2;
        last_end_ = end;
    }

private:
    static constexpr duration short_wait = 50us;
    static constexpr duration spin_after_waking = 200us;
    static constexpr duration prompt_answer = 500us;
    static constexpr int max_heat = 8;
    static constexpr int excuses_per_ration = 6;
    static constexpr unsigned waits_per_ration = 512;

    instant last_end_{};
    instant yield_again_{};
    int heat_ = 0;
    int excuses_ = excuses_per_ration;
    unsigned waits_ = 0;
    bool woke_peer_ = false;
};

}  // namespace usersmc
