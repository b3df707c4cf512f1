#pragma once
#include "preload/io/send_order.hpp"
#include "preload/io/sending_on_tcp.hpp"
#include "preload/process/descriptors.hpp"
#include "preload/runtime/entry.hpp"
#include "preload/table/table.hpp"
#include "preload/wait/kernel_pace.hpp"

namespace usersmc {

/// Before any call that closes `fd`.
inline void before_closing(int fd) {
    if (table.find(fd) == nullptr || !called_by_program()) return;
    inside([&] { descriptors::closing(fd); });
    io::this_thread_sends.used_kernel(fd);
}

/// `kernel()` is the program's call, as libc's.
template <class Kernel>
int close_descriptor(int fd, Kernel kernel) {
    if (hidden_fd::is_hidden(fd)) {
        if (called_by_program()) return to_libc_int(-EBADF);
        const descriptor_guard guard;
        hidden_fd::forget(fd);
        return static_cast<int>(kernel());
    }
    const io::sending_on_tcp in_order{called_by_program() ? fd : -1};
    before_closing(fd);
    const auto result = static_cast<int>(kernel());
    kernel_pace::stir();
    return result;
}

}  // namespace usersmc
