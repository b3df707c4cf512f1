#include "preload/wait/sleep.hpp"

#include <linux/futex.h>
#include <pthread.h>

#include <cstring>

#include "base/sys.hpp"
#include "core/control/sleepers.hpp"
#include "core/handshake/control_thread.hpp"
#include "preload/runtime/signals.hpp"

namespace usersmc::sleep {
namespace {

constexpr duration forever = std::chrono::hours{24};

/// Has no clean-ups, so a cancellation can unwind from any of its instructions.
[[gnu::noinline]] long cancellable(long number, long a, long b, long c, long d, long e, long f) {
    int type = 0;
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    const long result = sys::raw(number, a, b, c, d, e, f);
    pthread_setcanceltype(type, nullptr);
    return result;
}

/// A signal that the wait's own mask blocks is no interruption. It stays held back until the wait ends.
bool is_interrupted(const sigset_t* mask) noexcept {
    if (!signals::state.interrupted) return false;
    std::uint64_t blocked = 0;
    if (mask != nullptr) std::memcpy(&blocked, mask, sizeof blocked);
    return signals::state.held == 0 || (signals::state.held & ~blocked) != 0;
}

/// `args` name signals::state.sleep_time as the time limit.
template <class... Args>
long until(instant deadline, const sigset_t* mask, long number, Args... args) {
    const sleepers::presence asleep;
    if (sleepers::watched.load()) control_thread::poll_fabrics(true);
    signals::state.sleep_time =
        to_timespec(deadline == never ? forever : std::min(deadline - clock_now(), forever));
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (is_interrupted(mask)) return -EINTR;
    const long result = cancellable(number, sys::word(args)...);
    return result <= 0 && is_interrupted(mask) ? -EINTR : result;
}

}  // namespace

long in_poll(std::span<pollfd> fds, instant deadline, const sigset_t* mask) {
    return until(deadline, mask, SYS_ppoll, fds.data(), fds.size(), &signals::state.sleep_time, mask,
                 sys::signal_set_size, 0);
}

long in_epoll(int set, std::span<epoll_event> events, instant deadline, const sigset_t* mask) {
    const long result = until(deadline, mask, SYS_epoll_pwait2, set, events.data(), events.size(),
                              &signals::state.sleep_time, mask, sys::signal_set_size);
    if (result != -ENOSYS && result != -EPERM) return result;
    // Older container profiles refuse the newer call.
    pollfd whole{set, POLLIN, 0};
    const long ready = in_poll({&whole, 1}, deadline, mask);
    return ready <= 0 ? ready : sys::call(SYS_epoll_pwait, set, events.data(), events.size(), 0, nullptr, 0);
}

long on_futex(std::atomic<std::uint32_t>& word, std::uint32_t seen, instant deadline) {
    return until(deadline, nullptr, SYS_futex, &word, FUTEX_WAIT, seen, &signals::state.sleep_time, 0, 0);
}

}  // namespace usersmc::sleep
