#pragma once
#include <cstdint>
#include <optional>
#include <utility>

#include "base/clock.hpp"
#include "base/mutex.hpp"

namespace usersmc::diag {

/// Admits `burst` events in each `period`, and counts the rest. Needs no constructor; any thread may use it.
class rate_limiter {
public:
    constexpr explicit rate_limiter(std::uint32_t burst = 10, duration period = 5s) noexcept
        : period_{period}, burst_{burst} {}

    /// Nothing if this event is to be dropped; otherwise how many were dropped since the last one admitted.
    std::optional<std::uint64_t> admit(instant now) noexcept {
        // Never waits: a forked child may find the lock held for good.
        const std::unique_lock lock{lock_, std::try_to_lock};
        if (lock && now >= period_end_) {
            period_end_ = now + period_;
            admitted_ = 0;
        }
        if (!lock || admitted_ == burst_) {
            dropped_.fetch_add(1, std::memory_order_relaxed);
            return std::nullopt;
        }
        ++admitted_;
        return dropped_.exchange(0, std::memory_order_relaxed);
    }

private:
    duration period_;
    std::uint32_t burst_;
    mutex lock_;
    instant period_end_{};
    std::uint32_t admitted_ = 0;
    // A plain count: each drop is reported once.
    std::atomic<std::uint64_t> dropped_{0};
};

}  // namespace usersmc::diag
