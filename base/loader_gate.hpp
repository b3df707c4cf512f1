#pragma once

namespace usersmc {

/// Keeps a fork apart from the control thread's calls that load a library or list its devices. A child that
/// was made in the middle of one would have half a library, or a lock that nobody will release.
///
/// Taken before the descriptor guard, and with no connection locked.
class loader_gate {
public:
    loader_gate() noexcept;
    ~loader_gate();
    loader_gate(const loader_gate&) = delete;
    loader_gate& operator=(const loader_gate&) = delete;

    /// The wait is bounded: a library's constructor forks with the loader's own lock held, for which the
    /// control thread may be waiting.
    static void before_fork() noexcept;
    static void after_fork_in_parent() noexcept;
    static void after_fork_in_child() noexcept;
    /// That wait ran out, for this process or an ancestor, so those libraries must be left alone.
    static bool was_forced() noexcept;
};

}  // namespace usersmc
