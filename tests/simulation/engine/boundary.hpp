#pragma once

/// All that the simulator and a loaded copy of the engine know of each other.
namespace usersmc::simulation {

/// What libc does for the engine, as calls to the model kernel.
enum pseudo_call : long {
    start_thread = 10'000,  ///< (function, argument), giving the thread's id.
    join_thread,            ///< (id)
    which_cpu,
};

struct engine_entries {
    /// A system call of the program's.
    long (*call)(long number, const long* words);
    void (*before_fork)();
    void (*after_fork_in_parent)();
    void (*after_fork_in_child)();
};

}  // namespace usersmc::simulation

extern "C" {
[[gnu::visibility("default")]] long simulated_system_call(long number, const long* words);
/// Comes before each atomic operation on `address`.
[[gnu::visibility("default")]] void simulated_atomic(const volatile void* address) noexcept;
[[gnu::visibility("default")]] long simulated_nanoseconds() noexcept;
}
