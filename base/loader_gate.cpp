#include "base/loader_gate.hpp"

#include <linux/futex.h>

#include <atomic>
#include <cstdint>

#include "base/clock.hpp"
#include "base/sys.hpp"

namespace usersmc {
namespace {

constexpr duration fork_patience = 5s;

// 1 while it is held. Whoever stores 0 then wakes the one other thread that can want it.
constinit std::atomic<std::uint32_t> gate_word{0};
// Forks are made one at a time, and a child sets the second before it has other threads.
constinit bool fork_has_gate = false;
constinit bool gate_was_forced = false;

bool take_gate(duration patience) noexcept {
    const instant limit = clock_now() + patience;
    while (gate_word.exchange(1) != 0) {
        const instant now = clock_now();
        if (now >= limit) return false;
        const timespec left = to_timespec(limit - now);
        sys::call(SYS_futex, &gate_word, FUTEX_WAIT_PRIVATE, 1, &left);
    }
    return true;
}

void release_gate() noexcept {
    gate_word.store(0);
    sys::call(SYS_futex, &gate_word, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace

loader_gate::loader_gate() noexcept {
    while (!take_gate(fork_patience)) continue;
}

loader_gate::~loader_gate() {
    release_gate();
}

void loader_gate::before_fork() noexcept {
    fork_has_gate = take_gate(fork_patience);
}

void loader_gate::after_fork_in_parent() noexcept {
    if (fork_has_gate) release_gate();
}

void loader_gate::after_fork_in_child() noexcept {
    gate_was_forced = gate_was_forced || !fork_has_gate;
    gate_word.store(0);
}

bool loader_gate::was_forced() noexcept {
    return gate_was_forced;
}

}  // namespace usersmc
