#pragma once
#include <cstddef>
#include <span>

/// Reads and writes the program's pipes as splice does: without blocking, whatever their flags and access
/// mode. No read or write can promise that, so the bytes pass through a pipe of the process's own, which is
/// empty between calls. Counts are as a system call's.
namespace usersmc::staging_pipe {

/// False if there are no descriptors for it.
bool open() noexcept;
long read(int pipe, std::span<std::byte> into) noexcept;
long write(int pipe, std::span<const std::byte> from) noexcept;

}  // namespace usersmc::staging_pipe
