#pragma once
#include "tests/simulation/programs/talker.hpp"

namespace usersmc::simulation {

/// One epoll set and the threads that wait in it. Connections are added while they do.
class event_loop {
public:
    explicit event_loop(ledger& books) noexcept : books_{books} {}
    void open(std::size_t connections, int threads);
    void add(talker& end);
    /// The body of each thread. Returns when every connection is done.
    void run();

private:
    struct member {
        talker* end;
        unsigned interest = 0;
        /// All that it has ever asked for: with two threads, an event may come from before a change.
        unsigned ever_wanted = 0;
        bool may_read = false;
        bool may_write = false;
        bool peer_has_ended = false;
        bool is_armed = false;
        bool is_busy = false;
        bool is_removed = false;
    };

    void control(int operation, member& known);
    void serve(member& known, unsigned events);
    void drain(member& known, unsigned events);
    void remove(member& known);
    void declare_waits();

    ledger& books_;
    std::deque<member> members_;
    std::size_t unfinished_ = 0;
    int threads_ = 0;
    int sleepers_ = 0;
    int set_ = -1;
    int stop_ = -1;
};

}  // namespace usersmc::simulation
