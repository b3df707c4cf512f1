#pragma once
#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "core/config/settings.hpp"

/// Writing files from inside somebody else's process.
namespace usersmc::diag {

/// Whether a path contains `%p`.
bool names_process(const config::path_text& pattern) noexcept;
/// The path with each `%p` replaced by the process ID.
config::path_text for_this_process(const config::path_text& pattern) noexcept;

/// writev that raises no SIGPIPE, SIGXFSZ or SIGTTOU. Returns the count or a negative errno.
long write_quietly(int fd, std::span<const iovec> parts) noexcept;
/// False if RLIMIT_FSIZE would answer with SIGXFSZ.
bool may_grow_file_to(std::uint64_t size) noexcept;

}  // namespace usersmc::diag
