#pragma once
#include "tests/simulation/programs/event_loop.hpp"

namespace usersmc::simulation {

/// The client or the server of a seed, with its threads and its children. Its own code runs without
/// switches, so it needs no locks, and its variables are not part of any process's memory.
class program {
public:
    static constexpr int client = 0;
    static constexpr int server = 1;

    program(const plan& script, int end, ledger& books, process& home);
    void add(const std::array<end_plan, 2>& connection, account& record, std::uint64_t seed);
    /// The main thread.
    void run(const program& peer);

    /// All its connections have been made.
    [[nodiscard]] bool is_set_up() const noexcept { return is_set_up_; }
    /// The process that uses its first connection.
    [[nodiscard]] process& worker() const noexcept { return *ends_.front().record.user; }

private:
    void start(std::function<void()> work);
    int connect(const program& peer, int flags);
    void begin_talking(talker& end);
    void talk(talker& end, bool receives, bool sends);
    void step(talker& end, bool receives, bool sends);
    void close_during_send(talker& end);
    void disturb(const disturbance& what);
    void fork(std::function<void()> child);
    void close_inherited(const talker* spared);
    void exit();

    const plan& script_;
    int end_;
    ledger& books_;
    process& home_;
    std::deque<talker> ends_;
    event_loop loop_;
    int listener_ = -1;
    int unfinished_threads_ = 0;
    bool is_set_up_ = false;
};

}  // namespace usersmc::simulation
