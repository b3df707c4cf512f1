#pragma once
#include <cerrno>

#include "base/hidden_fd.hpp"
#include "base/thread_role.hpp"

namespace usersmc {

/// Makes a descriptor with libc's `make`, and hides it if a library is making it for the control plane.
template <class Make>
int make_for_library(Make make) {
    if (this_thread_role != thread_role::control) return make();
    const descriptor_guard guard;
    const int fd = make();
    if (fd < 0) return fd;
    const int high = hidden_fd::lift(fd);
    if (high < 0) errno = EMFILE;
    return high;
}

}  // namespace usersmc
