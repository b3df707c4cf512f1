#pragma once
#include <atomic>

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

    void (*look)(depth how) noexcept;
    /// No lane is open, or the thread is about to end: gives up what `look` has kept open.
    void (*rest)() noexcept;
};

/// Set before the control thread is first started, and never changed.
inline constinit std::atomic<const lookout*> process_lookout{nullptr};

}  // namespace usersmc
