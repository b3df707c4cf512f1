#pragma once
#include <algorithm>

#include "base/clock.hpp"

namespace usersmc {

/// Tells from a thread's own accounts whether its CPU time is wanted elsewhere: by other threads, or by the
/// rest of a cgroup's period, whose quota need not be readable. No I/O and no clock.
class cpu_contention {
public:
    /// Since the thread began.
    struct usage {
        duration running{};
        long sleeps = 0;
        long preemptions = 0;
    };

    [[nodiscard]] bool is_high(instant now) const noexcept { return now < high_until_; }
    [[nodiscard]] bool wants_sample(instant now) const noexcept {
        return now - sampled_at_ >= sample_interval;
    }

    void sample(instant now, const usage& total) noexcept {
        const long preemptions = total.preemptions - last_.preemptions;
        // Time asleep cannot be told from time that was denied.
        const duration denied = total.sleeps == last_.sleeps
                                    ? now - sampled_at_ - (total.running - last_.running)
                                    : preemptions * usual_preemption;
        if (preemptions > 0 && denied > duration{} && sampled_at_ != instant{}) {
            high_until_ = std::max(high_until_, sampled_at_ - tolerated * weight) + denied * weight;
            high_until_ = std::min(high_until_, now + longest_memory);
        }
        sampled_at_ = now;
        last_ = total;
    }

    /// What a preemption is taken to cost where that cannot be measured. Changed only before the program
    /// starts.
    static inline constinit duration usual_preemption = 100us;

private:
    static constexpr duration sample_interval = 2ms;

    /// Contention is high once a thread is denied this much at a stretch, or one part in `weight` for long.
    static constexpr duration tolerated = 10ms;
    static constexpr int weight = 50;
    static constexpr duration longest_memory = 5s;

    instant sampled_at_{};
    instant high_until_{};
    usage last_;
};

}  // namespace usersmc
