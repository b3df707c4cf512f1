#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "base/cpu.hpp"

namespace usersmc {

/// Chooses between stores that go through the cache and stores that go round it. The first are faster while
/// the reader's core is near, and the second are several times faster while it is far. Virtual cores move, so
/// it keeps timing a few copies of each kind. No I/O and no clock.
class copy_choice {
public:
    struct plan {
        bool goes_round_cache;
        bool is_timed;
    };

    plan next() noexcept {
        const unsigned place = ++copies_ % period;
        if (place == 0) least_ = {UINT32_MAX, UINT32_MAX};
        // The reader pays for going round, so that has to be far better for the writer.
        if (place == 2 * samples) goes_round_ = least_[0] / 3 > least_[1];
        return place < 2 * samples ? plan{place >= samples, true} : plan{goes_round_, false};
    }

    /// An interrupt can only lengthen a copy, so the shortest counts.
    void timed(plan followed, std::uint64_t ticks, std::size_t size) noexcept {
        std::uint32_t& least = least_[followed.goes_round_cache ? 1 : 0];
        least = static_cast<std::uint32_t>(std::min<std::uint64_t>(least, ticks * 4096 / size));
    }

private:
    static constexpr unsigned period = 512;
    static constexpr unsigned samples = 4;

    std::array<std::uint32_t, 2> least_{};
    unsigned copies_ = period - 1;
    bool goes_round_ = false;
};

#if defined(__x86_64__)
/// `size` is a cache line or more.
inline void copy_round_cache(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    constexpr std::size_t line = 64;
    std::size_t at = -std::bit_cast<std::uintptr_t>(to) % line;
    std::memcpy(to, from, at);
    for (; at + line <= size; at += line) {
#pragma GCC unroll 4
        for (std::size_t part = at; part < at + line; part += sizeof(__m128i)) {
            _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                             _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + part)));
        }
    }
    std::memcpy(to + at, from + at, size - at);
    // No release store orders these.
    _mm_sfence();
}
#endif

/// The reader's prefetcher takes back lines that were claimed ahead, and the stores would wait for each in
/// turn.
inline void copy_through_cache(std::byte* to, const std::byte* from, std::size_t size) noexcept {
    constexpr std::size_t claimed = 2048;
    for (std::size_t at = 0; at < std::min(size, claimed); at += 64) cpu::claim_line(to + at);
    std::memcpy(to, from, size);
}

[[gnu::noinline]] inline void copy_much_for_peer(std::byte* to, const std::byte* from,
                                                 std::size_t size) noexcept {
#if defined(__x86_64__)
    [[gnu::tls_model("initial-exec")]] static constinit thread_local copy_choice choice;
    constexpr std::size_t worth_a_choice = 8192;
    if (size >= worth_a_choice) {
        const copy_choice::plan plan = choice.next();
        const std::uint64_t start = plan.is_timed ? cpu::ticks() : 0;
        (plan.goes_round_cache ? copy_round_cache : copy_through_cache)(to, from, size);
        if (plan.is_timed) choice.timed(plan, cpu::ticks() - start, size);
        return;
    }
#endif
    copy_through_cache(to, from, size);
}

/// A copy of up to this many bytes fills lines that the writer has claimed beforehand.
inline constexpr std::size_t few_lines = 128;

/// memcpy, into memory that another core reads next.
inline constexpr auto copy_for_peer = [](std::byte* to, const std::byte* from, std::size_t size) noexcept {
    if (size > few_lines) return copy_much_for_peer(to, from, size);
    std::memcpy(to, from, size);
};

}  // namespace usersmc
