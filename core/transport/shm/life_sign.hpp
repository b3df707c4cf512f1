#pragma once
#include <linux/futex.h>

#include <atomic>
#include <cstdint>

#include "core/transport/shm/sealed_memory.hpp"

namespace usersmc::shm {

/// A word, readable by peers, that the kernel marks when this process dies. It is a robust futex owned by the
/// control thread, so the mark is made before any socket is closed: a peer that sees a reset can tell at once
/// whether our death caused it.
class life_sign {
public:
    /// The owner's thread id, 0 while no thread owns it, or FUTEX_OWNER_DIED.
    using word = std::atomic<std::uint32_t>;

    life_sign() noexcept;
    /// Negative if there was no memory or no descriptor.
    [[nodiscard]] int fd() const noexcept { return page_.memory ? page_.fd.get() : -1; }
    /// The calling thread must give it up before it ends.
    void own() noexcept;
    void give_up() noexcept;

private:
    sealed_memory page_;
    robust_list_head head_{};
    robust_list entry_{};
};

}  // namespace usersmc::shm
