#pragma once
#include <cstddef>

#include "core/engine/dispatch.hpp"

/// Takes a thread from a patched SYSCALL of Go's to `usersmc_go_call`, and back. A goroutine's stack has no
/// room for us, so each thread has a stack of ours. Go's own idea of what the thread runs is never touched.
namespace usersmc::go {

/// The thread's registers at the SYSCALL. It goes on with these.
struct registers {
    system_call call;
    long r12;
    long r13;
    /// The address of the instruction.
    const char* place;
    void* stack;
};

enum class way_back : int {
    /// The result is in place of the call's number.
    with_result,
    through_kernel,
    /// The child runs first, on this thread's memory; then the parent comes in again, as
    /// `is_back_from_vfork`.
    through_vfork,
};

/// The trampoline knows these offsets. The thread's own signal handlers use them, so volatile is enough.
struct thread_state {
    void* own_stack;
    void* gos_stack;
    const char* vfork_place;
    /// A handler's calls then go straight to the kernel, and set `has_missed_call`.
    volatile bool is_inside;
    volatile bool has_missed_call;
    bool is_back_from_vfork;
};
static_assert(offsetof(thread_state, is_inside) == 24 && offsetof(thread_state, is_back_from_vfork) == 26);

extern "C" {
[[gnu::tls_model("initial-exec")]] extern constinit thread_local thread_state usersmc_go_thread;

/// Jumped to, with the SYSCALL's address in rcx.
void usersmc_go_trampoline();
way_back usersmc_go_call(registers& at);
/// Leaves our stack, as after a call that has returned.
[[noreturn]] void usersmc_go_resume(const registers* at);
/// Leaves it for a program's first instruction.
[[noreturn]] void usersmc_go_start(long* stack, std::uintptr_t entry_point);
}

/// Before the first patch. False if threads that libc makes could not be given stacks.
bool prepare_stacks() noexcept;

inline constexpr std::size_t stack_size = std::size_t{256} * 1024;

}  // namespace usersmc::go
