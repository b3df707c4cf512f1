#include "preload/go/trampoline.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include "base/mapping.hpp"
#include "base/sys.hpp"
#include "preload/libc/real.hpp"

namespace usersmc::go {
namespace {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
constinit real::function<decltype(&pthread_key_create)> create_key{"pthread_key_create"};
constinit real::function<int (*)(pthread_key_t, const void*)> set_key{"pthread_setspecific"};
#pragma GCC diagnostic pop
constinit pthread_key_t stack_key{};

void free_stack(void* stack) noexcept {
    usersmc_go_thread.own_stack = nullptr;
    mapping::unmap({static_cast<std::byte*>(stack), stack_size});
}

}  // namespace

extern "C" {
[[gnu::used, gnu::tls_model("initial-exec")]] constinit thread_local thread_state usersmc_go_thread{};

/// For the first thread, and those that cgo makes.
[[gnu::used]] void usersmc_go_make_stack() noexcept {
    const std::span<std::byte> stack = mapping::anonymous(stack_size).release();
    // Go's runtime ends a program that is out of memory too.
    if (stack.empty()) std::abort();
    sys::call(SYS_mprotect, stack.data(), 1, PROT_NONE);
    set_key(stack_key, stack.data());
    usersmc_go_thread.own_stack = stack.data() + stack.size();
}
}

bool prepare_stacks() noexcept {
    return create_key.address() != nullptr && set_key.address() != nullptr &&
           create_key(&stack_key, free_stack) == 0;
}

}  // namespace usersmc::go

// Like SYSCALL, it may change only rax, rcx and r11; and the vector registers, but for Go's zero in xmm15.
asm(R"(
    .macro find_thread
    mov usersmc_go_thread@gottpoff(%rip), %r11
    .endm
    .macro save_registers
    pushq %fs:8(%r11)
    .irp register, rcx, r13, r12, r9, r8, r10, rdx, rsi, rdi, rax
    push %\register
    .endr
    .endm
    .macro restore_registers
    .irp register, rax, rdi, rsi, rdx, r10, r8, r9, r12, r13, rcx
    pop %\register
    .endr
    pxor %xmm15, %xmm15
    .endm
    .macro leave_stack
    restore_registers
    mov (%rsp), %rsp
    find_thread
    movb $0, %fs:24(%r11)
    .endm

    .local usersmc_go_first_stack, usersmc_go_first_lock
    .comm usersmc_go_first_stack, 32768, 16
    .comm usersmc_go_first_lock, 4, 4

    .pushsection .text
    .globl usersmc_go_trampoline, usersmc_go_resume, usersmc_go_start
    .hidden usersmc_go_trampoline, usersmc_go_resume, usersmc_go_start
    .p2align 4
usersmc_go_trampoline:
    .cfi_startproc
    .cfi_undefined %rip
    endbr64
    find_thread
    cmpb $0, %fs:24(%r11)
    jne .Lnested
    movb $1, %fs:24(%r11)
    mov %rsp, %fs:8(%r11)
    cmpq $0, %fs:0(%r11)
    je .Lborrow_stack
.Lenter:
    mov %fs:0(%r11), %rsp
    push %rax  # For alignment.
    save_registers
    mov %rsp, %rdi
    call usersmc_go_call
    cmp $1, %eax
    ja .Lvfork
    jb .Lresume
    leave_stack
    jmp *%rcx

usersmc_go_resume:
    mov %rdi, %rsp
.Lresume:
    leave_stack
.Lpast_syscall:
    add $2, %rcx
    jmp *%rcx

.Lnested:
    movb $1, %fs:25(%r11)
    jmp *%rcx

.Lvfork:
    leave_stack
    mov %rcx, %fs:16(%r11)
    syscall
    find_thread
    mov %fs:16(%r11), %rcx
    test %rax, %rax
    jz .Lpast_syscall
    movb $0, %fs:24(%r11)  # The child has exec'd from inside.
    movb $1, %fs:26(%r11)
    jmp usersmc_go_trampoline

.Lawait_stack:
    pause
.Lborrow_stack:
    lock btsl $0, usersmc_go_first_lock(%rip)
    jc .Lawait_stack
    lea usersmc_go_first_stack+32760(%rip), %rsp
    save_registers
    call usersmc_go_make_stack
    restore_registers
    mov (%rsp), %rsp
    movl $0, usersmc_go_first_lock(%rip)
    find_thread
    jmp .Lenter

usersmc_go_start:
    mov %rdi, %rsp
    xor %edx, %edx
    xor %ebp, %ebp
    jmp *%rsi
    .cfi_endproc
    .popsection
)");
