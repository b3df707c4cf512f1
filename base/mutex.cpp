#include "base/mutex.hpp"

#include <linux/futex.h>

#include "base/clock.hpp"
#include "base/sys.hpp"

namespace usersmc {

void mutex::lock_contended() noexcept {
    constexpr int spins = 100;  // About as long as a chunk takes to copy.
    for (int i = 0; i < spins; ++i) {
        if (state_.load(std::memory_order_relaxed) == unlocked && try_lock()) return;
        sys::relax();
    }
    const timespec if_missed = to_timespec(2ms);
    while (state_.exchange(contended) != unlocked) {
        sys::call(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, contended, &if_missed);
    }
}

void mutex::unlock_contended() noexcept {
    state_.store(unlocked);
    sys::call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace usersmc
