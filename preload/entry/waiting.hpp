#pragma once
#include <pthread.h>

#include "base/clock.hpp"
#include "preload/runtime/entry.hpp"

namespace usersmc {

/// As the waits take it: instant{} for a call that does not wait.
inline instant deadline_of(const timespec* timeout) noexcept {
    if (timeout == nullptr) return never;
    return timeout->tv_sec == 0 && timeout->tv_nsec == 0 ? instant{} : deadline_after(*timeout);
}

inline instant deadline_of(int milliseconds) noexcept {
    if (milliseconds < 0) return never;
    return milliseconds == 0 ? instant{} : clock_now() + std::chrono::milliseconds{milliseconds};
}

/// Runs one of our waits as a readiness call with the signal mask `mask`, which may be null.
template <class Wait>
int wait_as_libc(const sigset_t* mask, Wait wait) {
    const long result = inside([&] {
        pthread_testcancel();
        return wait();
    });
    if (result == -EINTR && mask != nullptr) signals::deliver_under(*mask);
    return to_libc_int(result);
}

}  // namespace usersmc
