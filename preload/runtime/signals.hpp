#pragma once
#include <csignal>
#include <cstdint>
#include <ctime>

/// The kernel runs a handler only when a system call returns, and so do we: a signal that arrives while its
/// thread is inside the library is blocked, sent again, and unblocked on the way out. Handlers therefore
/// never meet our locks or half-done work, and may call us, or jump away, as they please.
///
/// A real-time signal that was sent again would fall behind later ones, or meet a full queue. So it is kept,
/// the later ones are blocked, and its handler is called on the way out as the kernel would have called it.
namespace usersmc::signals {

/// Written by the thread's own signal handlers, so volatile is enough.
struct thread_state {
    /// The signals held back, bit 0 for signal 1.
    volatile std::uint64_t held;
    /// Some signal has been held back since the thread came in.
    volatile bool interrupted;
    /// One of them has a handler without SA_RESTART.
    volatile bool forbids_restart;
    /// The signal whose handler is running, or was until it jumped away.
    volatile int handling;
    /// Every sleep's time limit. Holding a signal back zeroes it, in case the sleep is just about to begin.
    timespec sleep_time;
};
[[gnu::tls_model("initial-exec")]] inline constinit thread_local thread_state state{};

/// Lets the handlers of the held signals run.
void deliver_held();
/// The same for a call that waited under `mask`, which may have let in a signal that is blocked otherwise.
void deliver_under(const sigset_t& mask);
/// Whether the caller may be inside a handler, where a thread cannot be started.
bool in_handler() noexcept;

/// sigaction, with the program's handler behind ours.
int set_action(int number, const struct sigaction* action, struct sigaction* old) noexcept;
/// After libc has set a disposition by itself: wraps it. Returns `previous` as the program knows it.
sighandler_t adopt(int number, sighandler_t previous) noexcept;

}  // namespace usersmc::signals
