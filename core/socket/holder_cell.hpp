#pragma once
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/clock.hpp"
#include "core/diag/reason.hpp"

namespace usersmc {

/// What the holders of one socket or epoll set share. It is in memory that every child inherits.
struct alignas(64) holder_cell {
    /// The holders' process ids, negated while one execs. Each enters itself, and whoever finds one gone
    /// vacates its place.
    std::array<std::atomic<int>, 13> places;
    /// Holders that found no place. One that is killed counts for good.
    std::atomic<int> unplaced;
    std::atomic<diag::reason> escaped;  // Set before its holder leaves; cleared by the only one.
    std::atomic<std::uint32_t> marks;   // See holders::set_mark.

    /// 0 stands for a vacant place. False if no place has `from`.
    bool replace(int from, int to) noexcept;
};

/// The children that inherit a block of cells, and have yet to enter themselves.
struct births {
    /// Each has the epoch of its fork, so one that was killed unborn is held against no later object.
    std::array<std::atomic<std::uint32_t>, 62> pending;
    std::atomic<std::uint32_t> unplaced;
    /// Grows before the maker of a fork can leave any cell, so whoever finds it unchanged has missed nobody.
    std::atomic<std::uint32_t> ever;

    void begin(std::uint32_t epoch) noexcept;
    void end(std::uint32_t epoch) noexcept;
};

/// Tells whether other processes hold an object. It may outlive this process's own hold.
class holder_watch {
public:
    /// The object was made at the fork_gate epoch `made_at`. With no `children`, there always are others.
    holder_watch(holder_cell& cell, births* children, std::uint32_t made_at) noexcept
        : cell_{&cell}, children_{children}, made_at_{made_at} {}

    /// Given the time, it also notices those that were killed or have exec'd, which takes system calls.
    bool finds_others(std::optional<instant> now, bool still_holds = false) noexcept;
    [[nodiscard]] holder_cell& cell() const noexcept { return *cell_; }
    [[nodiscard]] births* children() const noexcept { return children_; }
    [[nodiscard]] std::uint32_t made_at() const noexcept { return made_at_; }

private:
    bool finds_others_entered(std::optional<instant> now, bool still_holds) noexcept;

    holder_cell* cell_;
    births* children_;
    std::uint32_t made_at_;
    instant exec_seen_ = never;
};

}  // namespace usersmc
