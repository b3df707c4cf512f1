#pragma once
#include <atomic>

#include "base/thread_role.hpp"
#include "core/engine/front_end.hpp"
#include "core/engine/thread_context.hpp"

namespace usersmc {

/// False for a call that we make ourselves, or that a library makes for us.
inline bool called_by_program() noexcept {
    return this_thread_role == thread_role::program;
}

/// Brackets a program thread's stay in the engine, which holds its signal handlers back until the end.
class entry {
public:
    entry() noexcept { enter(); }
    /// A handler may cancel the thread or throw.
    ~entry() noexcept(false) { leave(); }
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
        if (own_thread.signals.interrupted) front_end::deliver_signals();
    }
};

/// Runs `work` inside an entry, and returns what it returns.
template <class Work>
auto inside(Work work) {
    const entry stay;
    return work();
}

}  // namespace usersmc
