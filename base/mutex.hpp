#pragma once
#include <atomic>
#include <cstdint>
#include <mutex>

namespace usersmc {

/// A four-byte futex lock that needs no constructor and no libc. Signal handlers cannot deadlock on it
/// because the preload layer holds them back while a thread is inside the library.
class mutex {
public:
    constexpr mutex() noexcept = default;
    /// Held from the start.
    constexpr explicit mutex(std::adopt_lock_t /*held*/) noexcept : state_{locked} {}
    void lock() noexcept {
        if (!try_lock()) lock_contended();
    }
    bool try_lock() noexcept {
        std::uint32_t expected = unlocked;
        return state_.compare_exchange_strong(expected, locked);
    }
    [[nodiscard]] bool is_locked() const noexcept { return state_.load() != unlocked; }
    [[gnu::always_inline]] void unlock() noexcept {
        if (state_.load(std::memory_order_relaxed) == contended) [[unlikely]]
            return unlock_contended();
        state_.store(unlocked, std::memory_order_release);
    }
    /// For a forked child, where the holder does not exist.
    void reset() noexcept { state_.store(unlocked, std::memory_order_relaxed); }

private:
    enum : std::uint32_t { unlocked, locked, contended };
    void lock_contended() noexcept;
    void unlock_contended() noexcept;
    // A thread sleeps only after it has stored `contended`, so an unlock that begins later wakes it. An
    // exchange would cost a sixth of a send, so an unlock that is preempted between its load and its store
    // can miss a sleeper, whose sleep is therefore timed. Taking the lock is sequentially consistent, for
    // gated_mutex.
    std::atomic<std::uint32_t> state_{unlocked};
};

}  // namespace usersmc
