#pragma once
#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"

/// The kernel works on sockets for an io_uring or an AIO context with no call that we could see.
namespace usersmc::async_io {

inline constexpr std::string_view has_ring = "the process has an io_uring";
inline constexpr std::string_view has_context = "the process has a kernel AIO context";

/// On a thread of the program's, outside any entry, before the ring or context can be used.
inline void found(std::string_view what) {
    if (called_by_program()) inside([&] { escape::everything(diag::reason::escaped_io_uring, what); });
}

}  // namespace usersmc::async_io
