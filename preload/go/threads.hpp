#pragma once
#include "preload/go/trampoline.hpp"

/// Without cgo, Go makes its threads by itself, and points each one's thread pointer at its own memory. Ours
/// must stay libc's, so libc makes them instead.
namespace usersmc::go::threads {

/// Before Go starts. libc's first thread takes a signal, which Go must be the last to take.
bool prepare() noexcept;

/// In place of clone. Returns as that does in the parent.
long start(const registers& at) noexcept;
[[noreturn]] void end() noexcept;

/// In place of the arch_prctl that would set the thread pointer to `wanted`.
void keep_thread_pointer(void* wanted) noexcept;

}  // namespace usersmc::go::threads
