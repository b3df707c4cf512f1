#include "core/engine/wait/sleep.hpp"

#include <linux/futex.h>
#include <cstring>

#include "base/sys.hpp"
#include "core/control/sleepers.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/scratch.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc::sleep {
namespace {

constexpr duration forever = std::chrono::hours{24};

/// A signal that the wait's own mask blocks is no interruption. It stays held back until the wait ends.
bool is_interrupted(const sigset_t* mask) noexcept {
    if (!own_thread.signals.interrupted) return false;
    std::uint64_t blocked = 0;
    if (mask != nullptr) std::memcpy(&blocked, mask, sizeof blocked);
    return own_thread.signals.held == 0 || (own_thread.signals.held & ~blocked) != 0;
}

/// `args` name own_thread.signals.sleep_time as the time limit.
template <class... Args>
long until(instant deadline, const sigset_t* mask, long number, Args... args) {
    const sleepers::presence asleep;
    if (sleepers::watched.load()) control_thread::poll_fabrics(true);
    own_thread.signals.sleep_time =
        to_timespec(deadline == never ? forever : std::min(deadline - clock_now(), forever));
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (is_interrupted(mask)) return -EINTR;
    const long result = front_end::sleep(number, sys::word(args)...);
    return result <= 0 && is_interrupted(mask) ? -EINTR : result;
}

long in_plain_poll(std::span<pollfd> fds, instant deadline, const sigset_t* mask) {
    return until(deadline, mask, SYS_ppoll, fds.data(), fds.size(), &own_thread.signals.sleep_time, mask,
                 sys::signal_set_size, 0);
}

}  // namespace

std::optional<long> as_leader(std::span<pollfd> fds, instant deadline, const sigset_t* mask) {
    if (!sleepers::watched.load() || fds.empty() || deadline == instant{}) return std::nullopt;
    // It takes its interrupts while it still counts as asleep, so that more are asked for.
    const sleepers::presence asleep;
    control_thread::leadership leads;
    const scratch<pollfd, 32> room{leads.fd() >= 0 ? fds.size() + 1 : 0};
    const std::span<pollfd> all = room.items();
    if (all.empty()) return std::nullopt;
    *std::ranges::copy(fds, all.begin()).out = {leads.fd(), POLLIN, 0};
    const long result = in_plain_poll(all, deadline, mask);
    // One entry more than the open-file limit.
    if (result == -EINVAL) return std::nullopt;
    std::ranges::copy(all.first(fds.size()), fds.begin());
    leads.was_interrupted = result > 0 && all.back().revents != 0;
    return result - (leads.was_interrupted ? 1 : 0);
}

long in_poll(std::span<pollfd> fds, instant deadline, const sigset_t* mask) {
    const std::optional<long> result = as_leader(fds, deadline, mask);
    return result ? *result : in_plain_poll(fds, deadline, mask);
}

long in_epoll(int set, std::span<epoll_event> events, instant deadline, const sigset_t* mask) {
    const long result = until(deadline, mask, SYS_epoll_pwait2, set, events.data(), events.size(),
                              &own_thread.signals.sleep_time, mask, sys::signal_set_size);
    if (result != -ENOSYS && result != -EPERM) return result;
    // Older container profiles refuse the newer call.
    pollfd whole{set, POLLIN, 0};
    const long ready = in_plain_poll({&whole, 1}, deadline, mask);
    return ready <= 0 ? ready : sys::call(SYS_epoll_pwait, set, events.data(), events.size(), 0, nullptr, 0);
}

long on_futex(std::atomic<std::uint32_t>& word, std::uint32_t seen, instant deadline) {
    return until(deadline, nullptr, SYS_futex, &word, FUTEX_WAIT, seen, &own_thread.signals.sleep_time, 0, 0);
}

}  // namespace usersmc::sleep
