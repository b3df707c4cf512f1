#pragma once
#include <span>

#include "core/engine/wait/registration.hpp"

namespace usersmc {

class arrival_order;
class waiter;

/// The managed registrations of one epoll set that a wait has to look at, the *hot* ones. The others are
/// armed: a peer or the kernel says when they change, so idle connections cost a wait nothing. Guarded by the
/// set's lock, unless a call says otherwise.
class ready_list {
public:
    struct scan_result {
        std::size_t count = 0;
        bool on_lane = false;
        /// One that has gone cold, and that the kernel could serve alone.
        registration* unneeded = nullptr;
    };

    void make_hot(registration& known) noexcept;
    /// From any thread, under any lock: makes it hot for the next wait, and wakes a sleeping one.
    void mark_pending(registration& changed) noexcept;
    void take_pending() noexcept;
    void remove(registration& known) noexcept;
    [[nodiscard]] intrusive_list<registration, hot_tag>& hot() noexcept { return hot_; }

    /// Whether a peer may have posted news of one that no scan would look at. Needs no lock.
    [[nodiscard]] bool has_armed() const noexcept { return armed_.load(std::memory_order_relaxed) > 0; }

    /// Begins a look, in which each registration is reported once. Returns its number.
    std::uint64_t next_round() noexcept { return ++round_; }
    [[nodiscard]] std::uint64_t round() const noexcept { return round_; }
    /// With `cool_all`, those that have no event are armed.
    scan_result scan(std::span<epoll_event> room, bool cool_all, bool is_first, waiter& wait,
                     arrival_order& order) noexcept;

    /// These need no lock. A sleeper counts itself, and then asks `has_pending`.
    void count_sleeper(int change) noexcept { sleepers_.fetch_add(change); }
    [[nodiscard]] bool has_sleepers() const noexcept { return sleepers_.load() > 0; }
    [[nodiscard]] bool has_pending() const noexcept { return pending_.load() != nullptr; }
    void ring_for_sleepers() noexcept;

    /// A child has none of its parent's waiters or bells, and a push may have been under way.
    void forget_parent() noexcept;

    /// Written under the lock. futex_bell stands for none.
    std::atomic<bell_id> bell{futex_bell};

private:
    void set_armed(registration& known, bool is_armed) noexcept;

    intrusive_list<registration, hot_tag> hot_;
    std::uint64_t round_ = 1;
    // A waiter counts itself and then looks at `pending_`; mark_pending does the reverse.
    std::atomic<int> sleepers_{0};
    std::atomic<registration*> pending_{nullptr};
    std::atomic<int> armed_{0};  // Written under the lock. Only a hint, since the peer rings the bell too.
};

}  // namespace usersmc
