#pragma once
#include <atomic>
#include <cerrno>

#include "base/thread_role.hpp"
#include "preload/runtime/signals.hpp"

namespace usersmc {

/// False for a call that we make ourselves, or that a library makes for us.
inline bool called_by_program() noexcept {
    return this_thread_role == thread_role::program;
}

/// Brackets a program thread's stay in the library: keeps errno, and holds signal handlers back until the
/// end.
class entry {
public:
    entry() noexcept : errno_{errno} { enter(); }
    /// A handler may cancel the thread or throw.
    ~entry() noexcept(false) {
        errno = errno_;
        leave();
    }
    entry(const entry&) = delete;
    entry& operator=(const entry&) = delete;

    /// For a stay that spans several calls, as a fork's does.
    static void enter() noexcept {
        this_thread_role = thread_role::library;
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    static void leave() {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        this_thread_role = thread_role::program;
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (signals::state.interrupted) signals::deliver_held();
    }

private:
    int errno_;
};

/// Runs `work` inside an entry, and returns what it returns.
template <class Work>
auto inside(Work work) {
    const entry stay;
    return work();
}

/// Turns a negative errno into libc's convention.
inline long to_libc(long result) noexcept {
    if (result >= 0) return result;
    errno = static_cast<int>(-result);
    return -1;
}

inline int to_libc_int(long result) noexcept {
    return static_cast<int>(to_libc(result));
}

/// The reverse.
inline long from_libc(long result) noexcept {
    return result < 0 ? -errno : result;
}

}  // namespace usersmc
