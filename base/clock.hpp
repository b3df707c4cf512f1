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
}  // namespace usersmc
