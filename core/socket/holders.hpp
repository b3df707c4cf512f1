#pragma once
#include <array>
#include <atomic>

#include "base/clock.hpp"
#include "base/mapping.hpp"
#include "base/ref_counted.hpp"
#include "core/diag/reason.hpp"

namespace usersmc {

/// The processes that hold one socket or epoll set since a fork, counted in memory that they share.
/// The owner serialises calls.
class holders {
    struct cell;

public:
    /// The cells for the objects that one fork shares for the first time.
    class block final : public ref_counted {
    public:
        /// Empty if there is no memory.
        static ref<block> create(std::size_t cells) noexcept;

    private:
        friend holders;
        void destroy() noexcept override { delete this; }
        mapping memory_;
        std::size_t used_ = 0;
    };

    /// As of the last `review`.
    [[nodiscard]] bool is_shared() const noexcept { return cell_ != nullptr || uncounted_; }
    /// Why some holder has put the object beyond our sight for good, if one has.
    [[nodiscard]] diag::reason escape_reason() const noexcept;
    /// Notices holders that have gone. Returns whether this process is now the only one.
    bool review(instant now) noexcept;

    /// Before a fork. With no cell to be had, the object counts as shared for good.
    void expect_child(block* spare) noexcept;
    void fork_failed() noexcept;
    /// After it, in the child. An id means nothing to a process of another PID namespace.
    void become_child(int pid, bool same_pid_namespace) noexcept;

    void mark_escaped(diag::reason why) noexcept;
    /// Around an exec that closes the descriptor if it succeeds.
    void begin_exec() noexcept;
    void exec_failed() noexcept;
    /// This process no longer holds the object.
    void leave() noexcept;

private:
    static constexpr int no_slot = -1;
    void vacate(int slot, int occupant) noexcept;

    ref<block> block_;
    cell* cell_ = nullptr;
    instant exec_seen_ = never;
    std::int8_t own_slot_ = no_slot;
    std::int8_t child_slot_ = no_slot;
    bool uncounted_ = false;
};

}  // namespace usersmc
