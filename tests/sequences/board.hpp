#pragma once
#include <linux/futex.h>
#include <netinet/in.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <climits>

#include "base/sys.hpp"
#include "tests/sequences/plan.hpp"

namespace sequences {

/// A counter that other processes wait for. Its release store publishes the rest of the board.
class progress {
public:
    [[nodiscard]] std::uint32_t get() const { return value_.load(std::memory_order_acquire); }
    void set(std::uint32_t value) {
        value_.store(value, std::memory_order_release);
        usersmc::sys::call(SYS_futex, &value_, FUTEX_WAKE, INT_MAX);
    }
    void await(std::uint32_t least) const {
        for (std::uint32_t seen = get(); seen < least; seen = get()) {
            usersmc::sys::call(SYS_futex, &value_, FUTEX_WAIT, seen, nullptr);
        }
    }

private:
    std::atomic<std::uint32_t> value_{0};
};

/// One end's state, which passes from process to process with the socket.
struct end_record {
    /// Sequences finished, times `most_steps`, plus the index of the step after its last one.
    progress position;
    int fd = -1;
    int level_set = -1;
    int edge_set = -1;
    int room_set = -1;
    std::size_t sent = 0;
    std::size_t received = 0;
    /// The process that is ending as a step, for the supervisor to finish that step and replace.
    std::atomic<pid_t> dying{0};
    std::uint32_t next_process_position = 0;
};

/// Shared by every process of a run, across fork and exec.
struct board {
    /// Both streams repeat with this period, each from its own start.
    static constexpr std::size_t period = 100'003;
    /// First, so that an offset in the stream is one in the board's file too.
    std::array<char, period + largest_transfer> text;

    std::uint64_t first_seed = 0;
    std::uint32_t count = 0;
    bool lanes = false;
    bool cold = false;
    bool show = false;
    bool pauses = true;
    sockaddr_in address{};
    std::array<end_record, 2> ends;
    /// Of the current sequence: a call's result, or minus its errno.
    std::array<long, most_steps> results{};
    /// Sequences whose results have been printed.
    progress printed;
};

/// Takes `side`'s steps from its position on. `file` is the board's descriptor.
[[noreturn]] void act(board& shared, int file, int side);
/// The steps of the current sequence that have been taken, with their results.
void print_transcript(const board& shared);

}  // namespace sequences
