#pragma once
#include <string>

#include "tests/simulation/programs/plan.hpp"

namespace usersmc::simulation {

/// The engine is allowed a few differences from TCP, which docs/testing.md lists.
inline bool has_engine = true;

/// What the programs have done with one end of a connection, and so what TCP could answer at the other.
/// The `note_` functions fail the seed on an answer that it could not have given.
class account {
public:
    account(std::string name, bytes outgoing, process& holder);
    void pair_with(account& other) noexcept { peer_ = &other; }

    [[nodiscard]] const char* name() const noexcept { return name_.c_str(); }
    [[nodiscard]] std::size_t sent() const noexcept { return accepted_; }
    [[nodiscard]] std::size_t received() const noexcept { return received_; }
    [[nodiscard]] bytes unsent() const noexcept { return outgoing_.subspan(accepted_); }

    void begin_send(std::size_t size) noexcept { offered_ = accepted_ + size; }
    void note_send(long result, bool blocks);
    /// Bytes are `consumed` unless they were peeked at.
    void note_receive(long result, bool consumed, bool blocks);
    void note_content(bytes got, std::size_t offset) const;
    /// `received_before` is the count from before the wait.
    void note_events(unsigned events, unsigned wanted, std::size_t received_before) const;
    /// Whether the end of file, or an error, may be waiting.
    [[nodiscard]] bool may_have_ended() const noexcept {
        return peer_->has_begun_shutdown_ || peer_->is_going();
    }

    [[nodiscard]] bool peer_was_killed() const noexcept { return peer_->user->was_killed; }

    void begin_shutdown() noexcept { has_begun_shutdown_ = true; }
    void note_shutdown(long result);
    void expect_abort() noexcept { aborts_ = true; }
    void add_holder(process& child);
    /// Of the calling process's descriptor.
    void begin_close() noexcept;
    void end_close() noexcept;

    /// Why TCP would not let the program go on sleeping, or null.
    [[nodiscard]] const char* overdue_input() const noexcept;
    [[nodiscard]] const char* overdue_room() const noexcept;

    /// The process whose threads use it.
    process* user;
    int fd = -1;
    /// The program sleeps until this many bytes have come, or until there is room.
    std::size_t awaits_input = 0;
    bool awaits_room = false;
    bool has_begun_fork = false;
    bool has_tried_exec = false;

private:
    struct holder {
        process* who;
        bool has_begun_close = false;
        bool has_closed = false;
    };

    /// The kernel may have closed it, or surely has.
    [[nodiscard]] bool is_going() const noexcept;
    [[nodiscard]] bool is_gone() const noexcept;
    [[nodiscard]] bool may_be_reset() const noexcept;
    [[nodiscard]] bool may_fail() const noexcept;
    [[nodiscard]] bool may_refuse_output() const noexcept;
    [[nodiscard]] bool is_running() const noexcept { return !user->is_stopped && !user->is_dying; }

    std::string name_;
    bytes outgoing_;
    account* peer_ = nullptr;
    std::vector<holder> holders_;
    std::size_t accepted_ = 0;
    std::size_t offered_ = 0;  ///< With the bytes of a call that has not returned.
    std::size_t received_ = 0;
    bool has_begun_shutdown_ = false;
    bool has_shut_down_ = false;
    bool aborts_ = false;
    bool has_seen_reset_ = false;
};

/// The accounts of a seed, and the judge of who sleeps for too long.
class ledger {
public:
    /// For a call that TCP answers without sleeping.
    class prompt_call {
    public:
        prompt_call(ledger& books, const char* name);
        ~prompt_call();
        prompt_call(const prompt_call&) = delete;
        prompt_call& operator=(const prompt_call&) = delete;

    private:
        ledger& books_;
    };

    /// No thread can run for `length`, and no packet is on its way. One of the engine's timers may end that,
    /// and would hide a lost wake-up from a test that only waits for the end.
    void note_silence(duration length);
    void note_progress() noexcept;
    [[nodiscard]] std::size_t bytes_moved() const noexcept;

    std::deque<account> accounts;
    bool switches_early = false;

private:
    struct pending_call {
        const char* name;
        const process* caller;
        duration slept{};
        duration slept_for_repeats{};
    };
    struct neglect {
        std::size_t position = 0;
        duration length{};
    };
    static void add_neglect(neglect& so_far, const account& end, const char* why, std::size_t position,
                            duration length, duration limit);

    std::map<int, pending_call> prompt_calls_;
    std::map<const account*, std::array<neglect, 2>> neglected_;
    duration stillness_{};
};

}  // namespace usersmc::simulation
