#pragma once
#include "base/fixed_text.hpp"
#include "base/hidden_fd.hpp"
#include "core/engine/dispatch.hpp"

/// To the kernel, a hosted program's /proc/self/exe is the host.
namespace usersmc::go::own_file {

void keep(hidden_fd file) noexcept;

using name = fixed_text<39>;

/// If `call` names that link, makes it name one to the program's file instead, in `storage`.
bool redirect(system_call& call, name& storage) noexcept;

/// The path that still leads to the program's file, or nothing.
fixed_text<1023> present_path() noexcept;

}  // namespace usersmc::go::own_file
