#pragma once
#include <cstddef>
#include <span>

#include "base/hidden_fd.hpp"
#include "base/mapping.hpp"

namespace usersmc::shm {

/// A memfd whose size nobody can change, so that a mapping of it never raises SIGBUS. Pages are allocated
/// only by `populate`. Either member is empty after a failure.
struct sealed_memory {
    enum class access { peers_write, peers_read };
    static sealed_memory create(const char* name, std::size_t size,
                                access who = access::peers_write) noexcept;

    hidden_fd fd;
    mapping memory;
};

/// Maps a peer's descriptor; empty unless it is a memfd of at least `size` bytes that cannot shrink.
mapping map_sealed(int fd, std::size_t size, bool writable = true) noexcept;
/// Allocates the pages under `bytes` now, where a shortage is an error and not a signal.
bool populate(std::span<std::byte> bytes) noexcept;
/// Frees the pages of `bytes`, in the peer too.
void discard(std::span<std::byte> bytes) noexcept;

}  // namespace usersmc::shm
