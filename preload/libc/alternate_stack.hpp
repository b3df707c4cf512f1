#pragma once
#include <csignal>

#include "base/sys.hpp"

namespace usersmc::signals {

/// Calls `function(argument)` with the stack pointer at `top`. Exceptions and cancellation unwind through it.
extern "C" void usersmc_call_on_stack(void* argument, void (*function)(void*), void* top);

/// Runs `work` where the kernel would run a handler with SA_ONSTACK.
template <class Work>
void on_alternate_stack(Work work) {
    constexpr unsigned disarms_itself = 1U << 31U;  // SS_AUTODISARM
    stack_t stack{.ss_flags = SS_DISABLE};
    sys::call(SYS_sigaltstack, nullptr, &stack);
    if ((stack.ss_flags & (SS_DISABLE | SS_ONSTACK)) != 0) return work();
    const bool disarms = (static_cast<unsigned>(stack.ss_flags) & disarms_itself) != 0;
    const stack_t none{.ss_flags = SS_DISABLE};
    if (disarms) sys::call(SYS_sigaltstack, &none, nullptr);
    usersmc_call_on_stack(
        &work, [](void* same) { (*static_cast<Work*>(same))(); },
        static_cast<char*>(stack.ss_sp) + stack.ss_size);
    if (disarms) sys::call(SYS_sigaltstack, &stack, nullptr);
}

}  // namespace usersmc::signals

// Weak, so that any number of files may include it.
asm(R"(
    .pushsection .text
    .p2align 4
    .weak usersmc_call_on_stack
    .hidden usersmc_call_on_stack
    .type usersmc_call_on_stack, %function
usersmc_call_on_stack:
    .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    and $-16, %rdx
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
)"
#else
    R"(
    stp x29, x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    and sp, x2, #-16
    blr x1
    mov sp, x29
    ldp x29, x30, [sp], #16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
)"
#endif
    R"(
    .cfi_endproc
    .size usersmc_call_on_stack, . - usersmc_call_on_stack
    .popsection
)");
