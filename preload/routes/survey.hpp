#pragma once

/// The control thread's search of the process for what no interposed call has told us: an io_uring, a kernel
/// AIO context, or a wait by the program's own system calls.
namespace usersmc::survey {

/// At start-up.
void install() noexcept;

}  // namespace usersmc::survey
