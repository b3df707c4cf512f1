#pragma once
#include <chrono>
#include <ctime>

namespace usersmc {
using namespace std::chrono_literals;
using instant = std::chrono::steady_clock::time_point;
using duration = std::chrono::steady_clock::duration;
inline constexpr instant never = instant::max();

inline duration from_timespec(const timespec& time) noexcept {
    return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

inline timespec to_timespec(duration span) noexcept {
    constexpr long per_second = 1'000'000'000;
    const long count = span.count() < 0 ? 0 : span.count();
    return {count / per_second, count % per_second};
}

inline instant clock_now() noexcept {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return instant{from_timespec(time)};
}

/// In seconds: a century, which still fits an instant.
inline constexpr time_t longest_timeout = time_t{100} * 365 * 24 * 3600;

inline bool is_valid_timeout(const timespec& time) noexcept {
    return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < 1'000'000'000;
}

inline instant deadline_after(const timespec& time) noexcept {
    return clock_now() +
           from_timespec({time.tv_sec < longest_timeout ? time.tv_sec : longest_timeout, time.tv_nsec});
}
}  // namespace usersmc
