#pragma once
#include <linux/futex.h>

#include <atomic>
#include <climits>
#include <cstdint>

#include "base/mutex.hpp"
#include "base/sys.hpp"

namespace usersmc {

/// The one word that a fork changes. Each object notices the change when it is next locked.
class fork_gate {
public:
    /// Odd while a fork is being made. Parent and child both go on from the next value.
    static std::uint32_t epoch() noexcept { return epoch_.load(); }
    static std::uint32_t settled_epoch() noexcept { return epoch() & ~1U; }
    /// Whether an object that was last used at `seen` has come from a parent since.
    static bool is_inherited(std::uint32_t seen) noexcept { return seen < born_at_; }

    /// One thread at a time.
    static void close() noexcept { epoch_.fetch_add(1); }
    static void open_in_parent() noexcept {
        epoch_.fetch_add(1);
        sys::call(SYS_futex, &epoch_, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
    static void open_in_child() noexcept { born_at_ = epoch_.fetch_add(1) + 1; }
    static void wait_while(std::uint32_t closed) noexcept {
        sys::call(SYS_futex, &epoch_, FUTEX_WAIT_PRIVATE, closed, nullptr);
    }

private:
    // A thread takes a lock and then reads this; a fork changes it and then reads each lock. So either the
    // thread backs off, or the fork waits for it.
    static inline constinit std::atomic<std::uint32_t> epoch_{0};
    static inline constinit std::uint32_t born_at_ = 0;
};

/// A lock that is not given out during a fork, so that the child's copy of what it guards is whole although
/// the fork has not written to it. Its maker holds it at first.
class gated_mutex {
public:
    enum class news : std::uint8_t { none, forked, inherited };

    /// Says what has happened since the last holder had it.
    [[nodiscard]] news lock() noexcept {
        lock_.lock();
        return is_current() ? news::none : catch_up();
    }
    /// Also fails if there is news.
    bool try_lock() noexcept {
        if (!lock_.try_lock()) return false;
        if (is_current()) return true;
        lock_.unlock();
        return false;
    }
    [[gnu::always_inline]] void unlock() noexcept { lock_.unlock(); }
    /// Takes it for good, before its owner is destroyed.
    void retire() noexcept { lock_.lock(); }

    /// Whether no thread of this process has locked it since it was inherited. Needs no lock.
    [[nodiscard]] bool is_untouched() const noexcept {
        return fork_gate::is_inherited(seen_.load(std::memory_order_relaxed));
    }
    /// For the forking thread, once the gate is closed.
    [[nodiscard]] bool is_held() const noexcept { return lock_.is_locked(); }
    void await_holder() noexcept { const std::lock_guard passing{lock_}; }
    /// A thread that was about to back off does not exist in the child.
    void reset_in_child() noexcept {
        if (lock_.is_locked()) lock_.reset();
    }

private:
    [[nodiscard]] bool is_current() const noexcept {
        return seen_.load(std::memory_order_relaxed) == fork_gate::epoch();
    }

    [[gnu::noinline]] news catch_up() noexcept {
        std::uint32_t now = 0;
        while ((now = fork_gate::epoch()) % 2 != 0) {
            lock_.unlock();
            fork_gate::wait_while(now);
            lock_.lock();
        }
        const std::uint32_t before = seen_.exchange(now, std::memory_order_relaxed);
        return before == now ? news::none : fork_gate::is_inherited(before) ? news::inherited : news::forked;
    }

    mutex lock_{std::adopt_lock};
    std::atomic<std::uint32_t> seen_{fork_gate::settled_epoch()};  // Written under the lock; only grows.
};

}  // namespace usersmc
