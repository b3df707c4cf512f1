#pragma once
#include <algorithm>
#include <array>
#include <random>

#include "tests/sequences/plan.hpp"

namespace sequences {

/// Draws steps, and follows what TCP makes of them far enough to know which may come next.
class planner {
public:
    explicit planner(std::uint64_t seed)
        : random_{seed % first_basic_seed}, has_scenes_{seed < first_basic_seed} {}

    std::vector<step> plan();

private:
    /// No more than this lies unread between steps: any TCP window holds it, so it all arrives.
    static constexpr std::size_t sure_to_arrive = 40'000;

    struct end_state {
        std::size_t unread = 0;
        bool shut = false, closed = false, reset = false, lent = false, watches = false, watches_room = false;
        /// Bytes have come since the edge-triggered set was last waited on.
        bool edge_due = false;
    };

    // Not a standard distribution, whose results differ between libraries.
    int pick(std::size_t count) { return static_cast<int>(random_() % count); }
    bool chance(int percent) { return pick(100) < percent; }
    std::size_t size_up_to(std::size_t most) { return 1 + pick(std::min(most, std::size_t{1} << pick(20))); }
    void add(const step& one) { steps_.push_back(one); }

    [[nodiscard]] bool flows_from(int side) const {
        return !ends_[side].shut && !ends_[side].closed && !ends_[1 - side].closed;
    }

    // Single steps, in plan.cpp.
    void anything(int side);
    void set_blocking(int side, bool blocks);
    void warm_up(int side, bool must);
    void settle(int side);
    void add_send(int side, std::size_t size, bool overlaps);
    void add_receive(int side, std::size_t size);
    void send(int side);
    void receive(int side);
    void try_receive(int side, bool everything);
    void transfer(int side);
    void backlog(int side);
    void wake(int side);
    void look(int side);
    void ask(int side);
    void shutdown(int side);
    void change_holder(int side);
    bool give_back(int side);
    void end(int side);

    // Scenes of several steps, with threads, edges and pauses, in scenes.cpp.
    void scene(int side);
    void begin_scene(int side);
    void drain(int side);
    bool watch(int side);
    void pause(int side);
    void start_thread(step one);
    void meanwhile(int writer);
    step any_send(int side, std::size_t size);
    step any_receive(int side, std::size_t size);
    void stream(int writer);
    void blocked_reader(int side);
    void blocked_writer(int side);
    void slow_reader(int writer);
    void both_write_first(int side);
    void new_edge(int side);
    bool end_beside_thread(int side);

    std::mt19937_64 random_;
    bool has_scenes_;
    std::array<end_state, 2> ends_{};
    std::vector<step> steps_;
    bool someone_was_killed_ = false;
    /// A step has been drawn after which the connection may stay on TCP.
    bool may_have_left_lanes_ = false;
};

}  // namespace sequences
