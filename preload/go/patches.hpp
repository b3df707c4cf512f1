#pragma once
#include "core/executable/go_program.hpp"

/// Leads a Go program's system calls to the trampoline.
namespace usersmc::go::patches {

/// Before the program's first instruction, with its code `bias` above where it was linked. It changes every
/// site or none.
bool apply(const program& found, std::uintptr_t bias) noexcept;

/// Of the site whose SYSCALL is at `place`.
site::kind kind_at(const char* place) noexcept;

}  // namespace usersmc::go::patches
