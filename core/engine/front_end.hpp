#pragma once
#include <csignal>

#include "base/function_ref.hpp"

namespace usersmc {

/// The program's own call, made as the program would have made it. Like everything in the engine it gives
/// the kernel's result: a failure is a negative errno.
using kernel_call = function_ref<long()>;

/// What the engine needs of the runtime that it lives in. Each front end defines these.
namespace front_end {

/// May unwind the thread's stack, as may the next two.
void test_cancellation();
/// A system call that sleeps, during which the thread can be cancelled.
long sleep(long number, long a, long b, long c, long d, long e, long f);
/// Runs the handlers of the signals that thread_context::signals says were held back, and clears that.
void deliver_signals();
/// The same after a wait under `mask`, which may have let in a signal that is blocked otherwise.
void deliver_signals_under(const sigset_t& mask);
/// Whether the caller may be inside a handler, where a thread cannot be started.
bool in_signal_handler() noexcept;
int current_cpu() noexcept;
/// From now on the runtime's own forks must call the three steps of process/fork.hpp. Harmless to repeat.
void watch_forks() noexcept;

}  // namespace front_end
}  // namespace usersmc
