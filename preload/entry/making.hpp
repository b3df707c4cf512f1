#pragma once
#include "preload/process/descriptors.hpp"
#include "preload/runtime/entry.hpp"

namespace usersmc {

/// `kernel()` is the program's call for a new descriptor, as libc's. It does not fail for want of ours.
template <class Kernel>
int make_descriptor(Kernel kernel) {
    const int errno_before = errno;
    const int made = kernel();
    if (made >= 0 || errno != EMFILE || !inside(descriptors::make_room)) return made;
    errno = errno_before;
    return kernel();
}

}  // namespace usersmc
