#pragma once
#include <atomic>

#include "base/clock.hpp"

namespace usersmc {

/// Searches the process for uses of its sockets that go round the library, and pins those sockets. The
/// control thread calls it, with nothing locked.
struct lookout {
    enum class depth : bool {
        /// Makes no descriptor, since one of ours takes the program's lowest free number for a moment.
        routine,
        /// Before a lane opens, and when bytes lie unread in one.
        thorough,
    };

    /// Some thread has been found waiting where we cannot see. A hint that orders nothing; never cleared.
    static inline constinit std::atomic<bool> has_found_unseen_wait{false};
    /// Stored before the kernel closes an epoll set, which until then looks like one that we never knew.
    static inline constinit std::atomic<instant> set_closed_at{};
    static bool may_be_closing_set() noexcept { return clock_now() - set_closed_at.load() <= 200ms; }

    void (*look)(depth how) noexcept;
    /// No lane is open, or the thread is about to end: gives up what `look` has kept open.
    void (*rest)() noexcept;
    /// For any thread: whether a process that has started since `made_at` may have the epoll set `fd`.
    bool (*is_set_held_elsewhere)(int fd, duration made_at) noexcept;
};

/// Set before the control thread is first started, and never changed.
inline constinit std::atomic<const lookout*> process_lookout{nullptr};

}  // namespace usersmc
