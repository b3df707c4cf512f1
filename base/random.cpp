#include "base/random.hpp"

#include <sys/random.h>

#include "base/clock.hpp"
#include "base/sys.hpp"

namespace usersmc {

std::uint64_t random_word() noexcept {
    std::uint64_t word = 0;
    if (sys::call(SYS_getrandom, &word, sizeof word, GRND_INSECURE) == sizeof word) return word;
    // A sandbox may forbid getrandom. The stack's address, the time and the pid still differ between callers.
    word = reinterpret_cast<std::uintptr_t>(&word) ^ (static_cast<std::uint64_t>(sys::getpid()) << 40);
    word = (word ^ static_cast<std::uint64_t>(clock_now().time_since_epoch().count())) * 0x9e3779b97f4a7c15;
    return word ^ (word >> 32);
}

}  // namespace usersmc
