#pragma once
#include <sys/socket.h>

#include <span>
#include <string_view>

#include "core/engine/front_end.hpp"

/// Connections that pass to another program, which goes on with them if it runs the library. They are on TCP
/// for as long as they have several holders: see `custody`. Call these inside an entry, with nothing locked.
namespace usersmc::hand_over {

/// A program that is about to be started.
struct heir {
    const char* path = nullptr;
    char* const* environment = nullptr;
    /// In a new child of the caller's, and not in its own place.
    bool is_spawned = false;
};

/// Whether an exec leaves `fd` open.
bool is_inheritable(int fd) noexcept;
/// Before the start of a program that will have the descriptors that are `is_inherited`.
void bequeath(const heir& next, function_ref<bool(int)> is_inherited) noexcept;
/// Later in an exec, which has no time afterwards: this process stops being a holder of those.
void leave_to_heir() noexcept;
void exec_failed() noexcept;
void copied_by_vfork_child(int fd, int copy) noexcept;
/// In the program at `path`, which has started with these descriptors.
void inherit(std::string_view path, std::span<const int> descriptors) noexcept;

/// Before and after a sendmsg on `channel`, which may pass descriptors.
void before_sending(int channel, const msghdr& message) noexcept;
void sending_failed(int channel, const msghdr& message) noexcept;
/// After a recvmsg. With `has_other_copy`, a peek or a fork may have left the descriptors elsewhere too.
void received(int channel, const msghdr& message, bool has_other_copy) noexcept;

}  // namespace usersmc::hand_over
