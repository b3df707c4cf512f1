#pragma once
#include <atomic>
#include <mutex>

#include "base/clock.hpp"
#include "base/fd_map.hpp"
#include "base/mutex.hpp"

namespace usersmc {

/// Held from the moment one of our descriptors is made until it sits high or is closed again. The program's
/// dup2 and close_range take it too, so they never meet a low number that is ours. Nests on one thread.
class descriptor_guard {
public:
    descriptor_guard() noexcept;
    ~descriptor_guard();
    descriptor_guard(const descriptor_guard&) = delete;
    descriptor_guard& operator=(const descriptor_guard&) = delete;

    /// Odd while some thread holds the guard, and different after each time that one has.
    static unsigned epoch() noexcept;
    /// Waits until its present holder, if any, has let go, or for `limit`.
    static void await_release(duration limit) noexcept;
};

class hidden_fd;
/// For hidden_fd alone. It is here so that every call on a file can ask it inline.
inline constinit fd_map<hidden_fd> hidden_fd_owners;

/// Owns one of the library's descriptors: high, close-on-exec, and closed as far as the program can tell.
class hidden_fd {
public:
    /// What happens when the program wants the number for itself.
    enum class kind {
        /// Belongs to the control plane, which is torn down to free it. A forked child closes it.
        control,
        /// Is given another number, so users ask for it each time. A forked child keeps it.
        movable,
    };

    constexpr hidden_fd() noexcept = default;
    /// `make` returns a new descriptor or a negative value; on failure the result is empty.
    template <class Make>
    static hidden_fd open(Make&& make, kind sort = kind::control) noexcept {
        const descriptor_guard guard;
        return hidden_fd{static_cast<int>(make()), sort};
    }
    hidden_fd(hidden_fd&& other) noexcept { *this = static_cast<hidden_fd&&>(other); }
    hidden_fd& operator=(hidden_fd&& other) noexcept;
    ~hidden_fd() { reset(); }

    void reset() noexcept;
    /// Under the descriptor guard.
    void make_movable() noexcept { kind_ = kind::movable; }
    [[nodiscard]] int get() const noexcept { return fd_.load(std::memory_order_relaxed); }
    explicit operator bool() const noexcept { return get() >= 0; }

    /// Hides a control-plane descriptor that another library owns and closes. Call it under the guard that
    /// covered its making. Returns its new number, or -1 after closing it.
    static int lift(int fd) noexcept;
    /// Ends a `lift`, when its owner closes the descriptor.
    static void forget(int fd) noexcept;

    static bool is_hidden(int fd) noexcept { return hidden_fd_owners.find(fd) != nullptr; }
    /// The lowest hidden number from `fd` up, or -1.
    static int next_hidden(int fd) noexcept;
    /// Frees the number of a movable descriptor. False for one of the control plane's.
    static bool move_away(int fd) noexcept;
    /// In a forked child, whose copy of the control plane is never destroyed.
    static void close_control_descriptors() noexcept;
    /// Closes each descriptor of a directory, other than `spared`. Its owner is then empty.
    static void close_directories(int spared) noexcept;

    /// Numbers above the soft open-file limit cost the program nothing. Of those below it we take a sixteenth
    /// at most, and making another descriptor then fails.
    struct allowance {
        /// That sixteenth.
        long share;
        /// How many more descriptors there is room for, on both sides of the limit. May be negative.
        long spare;
    };
    /// For the descriptors that the control plane holds only for a moment.
    static constexpr long working_room = 5;
    /// With less, the control plane and one peer do not fit.
    static constexpr long least_useful_share = 16;
    static allowance current_allowance() noexcept;
    /// Whether a change of the limit has left us with more than our share.
    static bool exceeds_share() noexcept;

private:
    hidden_fd(int fd, kind sort) noexcept;
    // Written only under the descriptor guard; a movable descriptor's new number is stored before the old
    // one is closed.
    std::atomic<int> fd_{-1};
    kind kind_ = kind::control;
};

}  // namespace usersmc
