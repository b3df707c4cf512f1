#pragma once
#include <sys/shm.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "base/mapping.hpp"
#include "base/sys.hpp"

namespace usersmc {

/// The registry's stamps in memory that nobody can truncate: a System V segment that one user's processes
/// share, and that goes with the last of them. Empty after a failure.
class stamp_segment {
public:
    using stamp = std::uint32_t;
    static constexpr std::size_t stamp_count = 16384;

    constexpr stamp_segment() noexcept = default;

    /// `registry` tells one run directory's segment from another's.
    static stamp_segment create(std::uint64_t registry) noexcept {
        const auto id = static_cast<int>(sys::call(SYS_shmget, IPC_PRIVATE, sizeof(layout), SHM_R | SHM_W));
        if (id < 0) return {};
        stamp_segment made{id};
        sys::call(SYS_shmctl, id, IPC_RMID, nullptr);
        if (made) made.memory_.as<layout>()->label = {magic, registry};
        return made;
    }

    /// `id` may come from another IPC namespace, and mean something else here.
    static stamp_segment join(int id, std::uint64_t registry) noexcept {
        shmid_ds about{};
        if (sys::call(SYS_shmctl, id, IPC_STAT, &about) < 0 || about.shm_segsz != sizeof(layout) ||
            about.shm_perm.cuid != sys::call(SYS_geteuid)) {
            return {};
        }
        stamp_segment found{id};
        if (!found || found.memory_.as<layout>()->label != std::array{magic, registry}) return {};
        return found;
    }

    explicit operator bool() const noexcept { return static_cast<bool>(memory_); }
    /// -1 if it is empty.
    [[nodiscard]] int id() const noexcept { return memory_ ? id_ : -1; }
    /// Hints, each on its own.
    std::atomic<stamp>& operator[](std::size_t index) const noexcept {
        return memory_.as<layout>()->stamps[index];
    }

private:
    static constexpr std::uint64_t magic = 0x73'706d'6174'736d'73;
    struct layout {
        /// Written before anybody else learns the ID.
        std::array<std::uint64_t, 2> label;
        std::array<std::atomic<stamp>, stamp_count> stamps;
    };

    explicit stamp_segment(int id) noexcept
        : memory_{mapping::of_segment(id, sizeof(layout), true)}, id_{id} {}

    mapping memory_;
    int id_ = -1;
};

}  // namespace usersmc
