#pragma once
#include <algorithm>
#include <bit>

#include "base/clock.hpp"
#include "core/transport/smcr/link/grown_rings.hpp"

namespace usersmc::verbs {

/// When a reader asks for a larger window, and when it leaves one that cannot grow for TCP. No I/O or clock.
///
/// A window holds a flow back if a good part of it is needed for the bytes of one round trip. Whether TCP
/// would do better is not known, so it gets a *trial*: one period to open its own window, and one to be
/// timed.
class window_policy {
public:
    enum class verdict : std::uint8_t { none, grow, try_tcp, stay_on_tcp, back_to_lane };
    struct facts {
        std::uint64_t received = 0;
        std::size_t window = 0;
        /// TCP's least.
        duration round_trip{};
        instant now{};
    };

    /// For the data path: whether `on_lane` has anything to learn.
    [[nodiscard]] bool is_due(std::uint64_t received) const noexcept { return received >= next_look_; }
    void saw_writer_blocked() noexcept { was_blocked_ = true; }

    verdict on_lane(const facts& seen) noexcept {
        const double rate = take_rate(seen);
        next_look_ = seen.received + windows_per_look * seen.window;
        const double share = rate * seconds(seen.round_trip) / static_cast<double>(seen.window);
        if (!std::exchange(was_blocked_, false) || share < 0.125) return verdict::none;
        if (seen.now >= next_wish_ && seen.window < link::largest_grown_ring) {
            next_wish_ = seen.now + pause;
            return verdict::grow;
        }
        if (share < 0.4 || seen.now < next_trial_) return verdict::none;
        lane_rate_ = rate;
        period_ = std::max<duration>(8 * seen.round_trip, 100ms);
        trial_periods_ = 0;
        period_end_ = seen.now + period_;
        next_look_ = UINT64_MAX;
        return verdict::try_tcp;
    }
    /// Enough for 200 Gbit/s.
    static std::size_t size_for(const facts& seen) noexcept {
        const auto in_flight = static_cast<std::size_t>(25e9 * seconds(seen.round_trip));
        return std::min(std::bit_ceil(std::max(in_flight, 4 * seen.window)), link::largest_grown_ring);
    }
    /// The window has changed or is about to, so the bytes so far show nothing.
    void start_over(const facts& seen) noexcept {
        take_rate(seen);
        was_blocked_ = false;
        if (!is_on_tcp()) next_look_ = seen.received + windows_per_look * seen.window;
    }
    /// The grown ring has been given up for want of traffic.
    void rested() noexcept { next_wish_ = {}; }

    [[nodiscard]] bool is_on_tcp() const noexcept { return period_end_ != never; }
    /// When to call `on_tcp`.
    [[nodiscard]] instant period_end() const noexcept { return period_end_; }
    verdict on_tcp(const facts& seen) noexcept {
        const double rate = take_rate(seen);
        trial_periods_ = std::min(trial_periods_ + 1, 3);
        period_end_ = seen.now + (trial_periods_ == 1 ? period_ : std::max<duration>(period_, 1s));
        if (trial_periods_ == 1) return verdict::none;
        if (rate > lane_rate_ * (trial_periods_ == 2 ? 1.25 : 1)) return verdict::stay_on_tcp;
        period_end_ = never;
        next_trial_ = seen.now + std::max<duration>(pause, 40 * period_) * (trial_periods_ == 2 ? 1 : 0);
        start_over(seen);
        return verdict::back_to_lane;
    }

private:
    static constexpr std::uint64_t windows_per_look = 4;
    static constexpr duration pause = 30s;

    static double seconds(duration time) noexcept { return std::chrono::duration<double>{time}.count(); }
    double take_rate(const facts& seen) noexcept {
        const auto bytes = static_cast<double>(seen.received - std::exchange(received_, seen.received));
        return bytes / seconds(std::max<duration>(seen.now - std::exchange(since_, seen.now), 1ns));
    }

    std::uint64_t next_look_ = 0;
    std::uint64_t received_ = 0;
    instant since_{};
    instant next_wish_{};
    instant next_trial_{};
    instant period_end_ = never;
    duration period_{};
    double lane_rate_ = 0;
    int trial_periods_ = 0;
    bool was_blocked_ = false;
};

}  // namespace usersmc::verbs
