#include "base/mutex.hpp"

#include <linux/futex.h>

#include "base/sys.hpp"

namespace usersmc {

void mutex::lock_contended() noexcept {
    constexpr int spins = 100;  // About as long as a chunk takes to copy.
    for (int i = 0; i < spins; ++i) {
        if (state_.load(std::memory_order_relaxed) == unlocked && try_lock()) return;
        sys::relax();
    }
    while (state_.exchange(contended) != unlocked) {
        sys::call(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, contended, nullptr);
    }
}

void mutex::wake_one() noexcept {
    sys::call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace usersmc
