#pragma once
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/clock.hpp"
#include "core/socket/standstill.hpp"
#include "core/stream/lane_capacity.hpp"

namespace usersmc {

/// When a sending direction that is on TCP, with an offer in hand, may open its lane. No I/O and no clock.
///
/// A lane opens only once TCP has delivered everything, which a stream never pauses for. So a stream is *held
/// back*: its socket counts as full for as long as the reader is catching up. A lane that was too small for
/// what the program does is *barred* for a time, so that the program does not meet the same stall again.
class switch_pace {
public:
    /// `count` bytes have gone on TCP. Returns whether the writer is held back from now on.
    bool passed_offer(std::size_t count, instant now) noexcept {
        past_offer_ += count;
        if (past_offer_ < stream_size << failures_ || is_holding_back()) return false;
        held_since_ = now;
        progress_ = {};
        spare_ = lane_capacity::most_spare;
        return true;
    }
    [[nodiscard]] bool is_holding_back() const noexcept { return held_since_ != never; }
    /// As on a full lane, a few small sends still fit.
    bool lets_pass(std::size_t size) noexcept {
        if (!is_holding_back()) return true;
        if (size > spare_) return false;
        spare_ -= size;
        return true;
    }

    /// `progress` changes whenever the reader or TCP moves. Returns when to look again, or `never` if the
    /// reader has stopped: a program may write before it reads, and count on TCP's buffers.
    instant keep_holding_back(std::uint64_t progress, duration path_delay, instant now) noexcept {
        if (progress_.age(progress, now) < stopped_reader + path_delay)
            return now + std::clamp<duration>((now - held_since_) / 8, 100us, stopped_reader / 2);
        failures_ = std::min<std::uint8_t>(failures_ + 1, most_failures);
        release();
        return never;
    }
    void release() noexcept {
        held_since_ = never;
        past_offer_ = 0;
    }
    void opened() noexcept {
        release();
        failures_ = 0;
    }

    /// The writer has waited `cost` for a lane that was then taken back. One pause of a reader's is no
    /// pattern, and nor is one that follows much use of the lane.
    void stalled(duration cost, bool is_pattern, bool lane_was_useful, instant now) noexcept {
        if (lane_was_useful) stalls_ = 0;
        stalls_ = std::min<std::uint8_t>(stalls_ + 1, most_stalls);
        const int repeats = stalls_ - (is_pattern ? 1 : 2);
        if (repeats >= 0) barred_until_ = now + cost * (bar_per_cost << 3 * repeats);
    }
    /// `now()` is asked only if need be.
    template <class Clock>
    bool is_barred(Clock now) noexcept {
        if (barred_until_ != instant{} && now() >= barred_until_) barred_until_ = {};
        return barred_until_ != instant{};
    }

private:
    /// No program expects to send more than this without a wait.
    static constexpr std::uint64_t stream_size = std::uint64_t{128} * 1024;
    static constexpr duration stopped_reader = 20ms;
    static constexpr std::uint8_t most_failures = 5;
    static constexpr int bar_per_cost = 50;
    static constexpr std::uint8_t most_stalls = 4;

    std::uint64_t past_offer_ = 0;
    std::size_t spare_ = 0;
    instant held_since_ = never;
    instant barred_until_{};
    standstill progress_;
    std::uint8_t failures_ = 0;
    std::uint8_t stalls_ = 0;
};

}  // namespace usersmc
