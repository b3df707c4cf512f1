#pragma once
#include "core/engine/entry.hpp"
#include "core/engine/process/hand_over.hpp"

/// The ends of a program: exec, exit, and a sandbox that we must not stir in. Call these inside an entry.
namespace usersmc::lifetime {

void before_exec(const hand_over::heir& next) noexcept;
void exec_failed() noexcept;
/// Whatever was sent reaches TCP, and whatever was not read makes the close a reset, as it would have.
void before_exit() noexcept;
/// From here on the library makes no system call of its own.
void before_seccomp() noexcept;

/// `exec` runs outside any entry, since the new program inherits the signal mask.
inline long around_exec(const hand_over::heir& next, kernel_call exec) {
    if (!called_by_program()) return exec();
    inside([&] { before_exec(next); });
    const long result = exec();
    inside(exec_failed);
    return result;
}

}  // namespace usersmc::lifetime
