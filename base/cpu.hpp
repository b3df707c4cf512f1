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

/// A copy leaves its last bytes in these, where a core dump would show them after the program has wiped its
/// own. Little else ever overwrites the upper sixteen.
[[gnu::noinline]] inline void clear_vector_registers() noexcept {
#if defined(__x86_64__)
    // libc's copies end with vzeroupper, which does the rest.
    asm volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pxor %%xmm\\n, %%xmm\\n\n .endr"
                 :
                 :
                 : "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                   "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    if (__builtin_cpu_supports("avx512vl"))
        asm volatile(
            ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n vpxord %xmm\\n, %xmm\\n, %xmm\\n\n "
            ".endr");
#endif
}

}  // namespace usersmc::cpu
