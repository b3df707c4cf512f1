#pragma once
#include "core/socket/holder_cell.hpp"

namespace usersmc {

/// The processes that hold one socket or epoll set. A child enters itself, so a fork costs its parent nothing
/// here. The owner serialises the calls that are not const.
class holders {
public:
    /// The marks. Each epoll registration of a socket has one from `first_free_mark` up.
    static constexpr unsigned put_right = 0;
    static constexpr unsigned outcome_counted = 1;
    static constexpr unsigned lost = 2;
    /// The socket's `custody` counts these holders.
    static constexpr unsigned in_custody = 3;
    /// One of them has read the peer's last CLC message, or found that none will come.
    static constexpr unsigned clc_is_over = 4;
    static constexpr unsigned first_free_mark = 5;
    static constexpr unsigned mark_count = 32;

    holders() noexcept;
    ~holders();
    holders(const holders&) = delete;
    holders& operator=(const holders&) = delete;

    /// As of the last `follow_fork` or `review`.
    [[nodiscard]] bool is_shared() const noexcept { return is_shared_; }
    /// At the first use after a fork, in either process. Makes no system call.
    void follow_fork() noexcept;
    /// Notices holders that have gone. Returns whether this process is now the only one.
    bool review(instant now) noexcept;
    [[nodiscard]] const holder_watch& watch() const noexcept { return others_; }
    /// Why some holder has put the object beyond our sight, if one has.
    [[nodiscard]] diag::reason escape_reason() const noexcept { return others_.cell().escaped.load(); }
    /// It is lost for good, unless it `is_loan`.
    void mark_escaped(diag::reason why, bool is_loan = false) const noexcept;
    [[nodiscard]] bool is_lost() const noexcept { return has_mark(lost); }
    /// Whether the object has only been lent, and no relative holds it.
    bool may_reclaim(instant now) noexcept;
    /// Forgets the escape.
    void reclaim() noexcept;

    /// A mark tells relatives of work that only one of them may do.
    void set_mark(unsigned number, bool value) const noexcept;
    [[nodiscard]] bool has_mark(unsigned number) const noexcept {
        return (others_.cell().marks.load() >> number & 1) != 0;
    }

    /// In a new child. An id means nothing to a process of another PID namespace.
    void enter_child(bool same_pid_namespace) const noexcept;
    /// Around an exec that closes the descriptor if it succeeds.
    void begin_exec() const noexcept;
    void exec_failed() const noexcept;
    /// The others took that exec for done, and have gone on without this process.
    [[nodiscard]] bool was_given_up() const noexcept { return was_given_up_.load(); }
    /// This process no longer holds the object.
    void leave() const noexcept;
    /// It has left for an exec, which has failed.
    void come_back() const noexcept;

private:
    void enter() const noexcept;

    holder_watch others_;
    bool is_shared_ = false;
    // Flags for this process alone, which order nothing.
    mutable std::atomic<bool> was_given_up_{false};
    mutable std::atomic<bool> has_left_{false};
};

}  // namespace usersmc
