#pragma once
#include "core/diag/tally.hpp"

namespace usersmc {

/// Gathers what one thread's waits for lanes cost, so that it seldom writes to the counts that threads share.
class wait_costs {
public:
    /// Whose account the next waits go to.
    void wait_for(net_cookie net, bool is_shared_memory) noexcept {
        net_ = net;
        fabric_ = is_shared_memory ? diag::mode::smcd : diag::mode::smcr;
    }

    void add(duration spun, bool has_slept) noexcept {
        spun_ += spun;
        if (has_slept || spun_ >= worth_counting)
            diag::tally::add_waiting(net_, fabric_, std::exchange(spun_, {}), has_slept);
    }

    /// For spins that are over before a clock could be read: one in this many is timed, and stands for them
    /// all.
    static constexpr int brief_spins_per_sample = 32;
    bool times_brief_spin() noexcept { return ++brief_spins_ % brief_spins_per_sample == 0; }

private:
    static constexpr duration worth_counting = 100us;

    duration spun_{};
    net_cookie net_ = 0;
    unsigned brief_spins_ = 0;
    diag::mode fabric_ = diag::mode::smcd;
};

}  // namespace usersmc
