#pragma once
#include "tests/simulation/programs/ledger.hpp"

namespace usersmc::simulation {

/// Plays one end of a connection a call at a time. Its caller does the waiting.
class talker {
public:
    enum class outcome : std::uint8_t {
        moved,
        /// It moved fewer bytes than it was asked to, or none, so an edge is owed.
        exhausted,
    };

    talker(const end_plan& script, const end_plan& peers, account& own, ledger& books, std::uint64_t seed);
    /// Opens what its calls need besides the socket.
    void prepare();

    [[nodiscard]] bool wants_input() const noexcept;
    /// False also while the next message has to wait for the peer's.
    [[nodiscard]] bool wants_room() const noexcept;
    [[nodiscard]] bool has_sent_all() const noexcept;
    [[nodiscard]] bool is_done() const noexcept { return !wants_input() && has_sent_all(); }
    [[nodiscard]] bool blocks() const noexcept { return script.style == wait_style::blocking; }

    outcome send();
    /// `is_promised` if a wait has just said that it is readable.
    outcome receive(bool is_promised = false);
    /// Shuts down, if that is the plan and its time has come.
    void finish_sending();
    void close();

    const end_plan& script;
    account& record;
    int& fd = record.fd;
    /// Tells whether a child has inherited it, or something else under its number.
    const file* socket = nullptr;
    std::size_t calls = 0;
    int finished_threads = 0;

private:
    [[nodiscard]] const message& next_message() const noexcept;
    long send_by(send_call how, bytes part);
    long receive_by(receive_call how, std::span<std::byte> into);

    const end_plan& peers_;
    ledger& books_;
    dice chance_;
    int file_ = -1;
    std::array<int, 2> sending_pipe_{};
    std::array<int, 2> receiving_pipe_{};
    std::size_t in_pipe_ = 0;
    const message* paused_for_ = nullptr;
    bool has_failed_to_send_ = false;
    bool has_met_end_ = false;
    bool has_shut_down_ = false;
};

}  // namespace usersmc::simulation
