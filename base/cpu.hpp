#pragma once

namespace usersmc::cpu {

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
