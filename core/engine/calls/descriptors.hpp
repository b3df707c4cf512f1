#pragma once
#include <sys/socket.h>

#include "core/engine/entry.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/table/table.hpp"

/// The calls that make, copy, close and control descriptors of any kind.
namespace usersmc::calls {

/// Before any call that issues a descriptor. Waits while one of ours may hold the lowest free number, which
/// the program may count on getting.
inline void before_issuing() noexcept {
    if (descriptor_guard::epoch() % 2 != 0 && called_by_program()) descriptors::let_ours_pass();
}
/// The kernel has just given out `fd`, or failed to. Whatever we know under that number was closed unseen.
inline int issued(int fd) {
    if (table.find(fd) != nullptr && called_by_program()) inside([&] { descriptors::reissued(fd); });
    return fd;
}
/// For the descriptors that have come with a message.
void issued(msghdr& received);
/// A call for a new descriptor, which does not fail for want of ours.
long make_descriptor(kernel_call kernel);
/// The same, and it gets the lowest free number. `follow(fd)` then runs inside an entry.
long make_lowest_descriptor(kernel_call kernel, function_ref<void(int)> follow);
/// `make_descriptor` for a caller other than the program. What a library makes for the control plane is
/// hidden.
long make_for_library(kernel_call kernel);

/// Before `fd` is closed by a call that does more than that.
void before_closing(int fd);
long close(int fd, kernel_call kernel);
/// `close_stretch(from, to)` is called for the stretches between our own descriptors.
long close_range(unsigned first, unsigned last, function_ref<long(unsigned, unsigned)> close_stretch);
long close_range(unsigned first, unsigned last, unsigned flags, kernel_call kernel);
long duplicate(int fd, kernel_call kernel);
/// dup2 and dup3.
long duplicate_onto(int fd, int target, int flags, kernel_call kernel);
/// pidfd_getfd, of the other process's `fd`.
long copy_from_process(int fd, kernel_call kernel);
/// fcntl.
long control_file(int fd, int command, long argument, kernel_call kernel);
/// ioctl.
long control_device(int fd, unsigned request, void* argument, kernel_call kernel);

}  // namespace usersmc::calls
