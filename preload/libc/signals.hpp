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

/// sigaction, with the program's handler behind ours.
int set_action(int number, const struct sigaction* action, struct sigaction* old) noexcept;
/// After libc has set a disposition by itself: wraps it. Returns `previous` as the program knows it.
sighandler_t adopt(int number, sighandler_t previous) noexcept;

}  // namespace usersmc::signals
