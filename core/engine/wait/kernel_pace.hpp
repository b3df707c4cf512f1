#pragma once
#include <atomic>
#include <cstdint>

#include "base/clock.hpp"

namespace usersmc {

/// While lanes keep a wait busy, says when it must also ask the kernel about its other descriptors.
class kernel_pace {
public:
    /// This process may have made one of its own descriptors ready, or has seen that one is.
    static void stir() noexcept {
        if (std::uint32_t seen = stirs_.load(std::memory_order_relaxed); seen % 2 != 0) {
            stirs_.compare_exchange_strong(seen, seen + 1);
        }
    }

    static bool has_ever_paced() noexcept { return stirs_.load(std::memory_order_relaxed) != 0; }

    /// `which` tells one set of descriptors from another.
    [[nodiscard]] bool is_due(instant now, std::uint64_t which = 0) const noexcept {
        return now >= next_ || which != which_ || stirs_.load(std::memory_order_relaxed) != stirs_seen_;
    }
    /// Just before asking.
    void asking() noexcept {
        stirs_seen_ = stirs_.load();
        if (stirs_seen_ % 2 == 0) stirs_seen_ = stirs_.fetch_or(1) | 1;
    }
    /// A kernel that had news is asked every time, until it has none.
    void asked(instant now, bool had_news, std::uint64_t which = 0) noexcept {
        next_ = had_news ? instant{} : now + interval;
        which_ = which;
    }

private:
    static constexpr duration interval = 100us;
    // Odd while some wait relies on hearing of the next stir, so that the others cost only a load.
    static inline constinit std::atomic<std::uint32_t> stirs_{0};
    instant next_{};
    std::uint64_t which_ = 0;
    std::uint32_t stirs_seen_ = 0;
};

}  // namespace usersmc
