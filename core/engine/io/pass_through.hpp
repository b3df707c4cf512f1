#pragma once
#include "base/hidden_fd.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/kernel_pace.hpp"

/// Tells the program's connections from its other descriptors, whose calls go straight to the kernel.
namespace usersmc::io {

[[gnu::always_inline]] inline bool is_ours(int fd) noexcept {
    return glimpse<socket_entry>(fd) != nullptr && called_by_program();
}

/// To the program, the library's own descriptors do.
inline bool looks_closed(int fd) noexcept {
    return called_by_program() && hidden_fd::is_hidden(fd);
}

inline long pass_through(int fd, direction which, kernel_call kernel) {
    if (looks_closed(fd)) return -EBADF;
    const long result = kernel();
    if (which == direction::send) kernel_pace::stir();
    return result;
}

/// Whether `pass_through` would do nothing but the call. For the commonest calls on files and pipes, where a
/// return through our frame, just after a system call, costs a mispredicted branch.
[[gnu::always_inline]] inline bool may_skip_frame(int fd, direction which) noexcept {
    return table.find(fd) == nullptr && !hidden_fd::is_hidden(fd) &&
           (which == direction::receive || !kernel_pace::has_ever_paced());
}

}  // namespace usersmc::io
