#pragma once
#include <cstdint>

#include "base/clock.hpp"

namespace usersmc::cpu {

/// The cheapest count that grows with time and that all processes share. Good for hints only.
inline std::uint64_t ticks() noexcept {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return static_cast<std::uint64_t>(clock_now().time_since_epoch().count());
#endif
}

/// A hint: starts to take the cache line of `address` for writing.
inline void claim_line(const void* address) noexcept {
#if defined(__x86_64__)
    // The compiler would need a newer baseline to emit it; older processors take it as a no-op.
    asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
    __builtin_prefetch(address, 1);
#endif
}

}  // namespace usersmc::cpu
