#pragma once
#include <cstdint>
#include <ctime>

#include "core/engine/io/batching.hpp"
#include "core/engine/io/send_order.hpp"
#include "core/engine/wait/kernel_pace.hpp"
#include "core/engine/wait/wait_costs.hpp"
#include "core/socket/wait_policy.hpp"

namespace usersmc {

/// What the engine keeps for one of the program's threads.
struct thread_context {
    /// The kernel runs a handler only when a system call returns, and so must a front end. Written by the
    /// thread's own signal handlers, so volatile is enough.
    struct held_signals {
        /// Bit 0 for signal 1.
        volatile std::uint64_t held;
        /// Some signal has been held back since the thread came in.
        volatile bool interrupted;
        /// One of them has a handler without SA_RESTART.
        volatile bool forbids_restart;
        /// Every sleep's time limit. Holding a signal back zeroes it, in case the sleep is just about to
        /// begin.
        timespec sleep_time;
    } signals{};

    wait_policy waits;
    wait_costs costs;
    io::batching batches;
    io::send_order sends;
    /// For poll and select; an epoll set has its own.
    kernel_pace pace;
    /// Set once this thread has called vfork; its child inherits the value and has another id.
    int vfork_parent = 0;
    /// Forks under way that began inside the library: in a crash handler, or in another fork's handler.
    int ignored_forks = 0;
    /// See kernel_pollers. 0 until the thread needs one.
    std::size_t poller_number = 0;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local thread_context own_thread;

}  // namespace usersmc
