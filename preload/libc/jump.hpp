#pragma once

/// Marks `usersmc_before_NAME`, for USERSMC_JUMP.
#define USERSMC_BEFORE_JUMP extern "C" [[gnu::used]]

/// Exports `name` as an entry point that leaves no frame behind. It calls `usersmc_before_NAME` with its
/// first three arguments and its caller's address, and jumps to the function that this returns.
// clang-format off
#define USERSMC_JUMP(name) \
    asm(".pushsection .text\n.globl " #name "\n.type " #name ", %function\n.balign 16\n" #name ":\n" \
        ".cfi_startproc\n" USERSMC_CALL_AND_JUMP("usersmc_before_" #name) ".cfi_endproc\n" \
        ".size " #name ", . - " #name "\n.popsection")

#if defined(__x86_64__)
#define USERSMC_CALL_AND_JUMP(before) \
    "endbr64\nmov (%rsp), %rcx\nsub $24, %rsp\n.cfi_adjust_cfa_offset 24\n" \
    "mov %rdi, (%rsp)\nmov %rsi, 8(%rsp)\nmov %rdx, 16(%rsp)\n" \
    "call " before "\n" \
    "mov (%rsp), %rdi\nmov 8(%rsp), %rsi\nmov 16(%rsp), %rdx\n" \
    "add $24, %rsp\n.cfi_adjust_cfa_offset -24\njmp *%rax\n"
#else
#define USERSMC_CALL_AND_JUMP(before) \
    "hint #34\nmov x3, x30\nstp x29, x30, [sp, #-48]!\n.cfi_adjust_cfa_offset 48\n" \
    ".cfi_rel_offset x29, 0\n.cfi_rel_offset x30, 8\n" \
    "stp x0, x1, [sp, #16]\nstr x2, [sp, #32]\n" \
    "bl " before "\n" \
    "mov x16, x0\nldp x0, x1, [sp, #16]\nldr x2, [sp, #32]\n" \
    "ldp x29, x30, [sp], #48\n.cfi_adjust_cfa_offset -48\n.cfi_restore x29\n.cfi_restore x30\nbr x16\n"
#endif
// clang-format on
