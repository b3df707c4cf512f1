// While a second thread has one direction, the other steps keep to the opposite one, so that no two calls
// ever compete for a byte or an edge. A scene leaves nothing of its own unread in that direction.
#include <utility>

#include "tests/sequences/planner.hpp"

namespace sequences {
namespace {

/// In milliseconds: a writer takes its lane back from a reader that stalls for 50, or after 1 to 2 idle
/// seconds.
constexpr std::size_t stall = 65;
constexpr std::size_t idleness = 2100;
/// More than TCP's buffers hold, so that a writer that has left its lane meets a full socket too.
constexpr std::size_t flood = 7'000'000;

}  // namespace

void planner::scene(int side) {
    const int roll = pick(1000);
    if (roll < 40) return pause(side);
    if (roll < 200) return new_edge(side);
    if (!flows_from(side)) return;
    begin_scene(side);
    if (roll < 480) return stream(side);
    if (roll < 720) return blocked_reader(1 - side);
    if (roll < 920) return blocked_writer(side);
    if (roll < 970) return both_write_first(side);
    slow_reader(side);
}

/// A scene that TCP carried would try nothing, so most begin by proving both lanes.
void planner::begin_scene(int side) {
    drain(1 - side);
    if (!flows_from(1 - side) || chance(25)) return;
    drain(side);
    warm_up(side, !may_have_left_lanes_);
}

void planner::drain(int side) {
    if (ends_[side].unread != 0) add_receive(side, std::exchange(ends_[side].unread, 0));
}

/// False if the socket is lent, since a set that the child made would end with it.
bool planner::watch(int side) {
    if (!ends_[side].lent && !std::exchange(ends_[side].watches, true)) add({side, action::watch});
    return ends_[side].watches;
}

void planner::pause(int side) {
    const int roll = pick(1000);
    add({side, action::pause, 0, roll < 15 ? idleness : roll < 100 ? stall : 1});
}

void planner::start_thread(step one) {
    one.in_thread = true;
    add(one);
    if (chance(60)) add({one.side, action::see_blocked});
}

/// Steps that leave alone the direction towards `writer`.
void planner::meanwhile(int writer) {
    for (int more = pick(4); more > 0 && flows_from(writer); --more) {
        const int roll = pick(100);
        if (roll < 30) {
            send(writer);
        } else if (roll < 45) {
            receive(1 - writer);
        } else if (roll < 65) {
            transfer(writer);
        } else if (roll < 85) {
            wake(1 - writer);
        } else if (roll < 93) {
            pause(writer);
        } else if (roll < 97) {
            add({pick(2), action::fork});
        } else {
            add({writer, action::shutdown});
            ends_[writer].shut = true;
        }
    }
}

/// Adds the steps that its way of waiting needs, and leaves the send itself to the caller.
step planner::any_send(int side, std::size_t size) {
    static constexpr std::array calls{by_write,  by_send,   by_writev,   by_sendmsg,
                                      by_splice, by_splice, by_sendfile, by_sendfile_at_position};
    step one{side, action::send, calls.at(pick(calls.size())), size};
    if (chance(40) || (ends_[side].lent && !ends_[side].watches_room)) return one;
    if (!std::exchange(ends_[side].watches_room, true)) add({side, action::watch_room, 0, 0, chance(50)});
    set_blocking(side, false);
    // A short splice may only have emptied its pipe.
    one.paced =
        one.how != by_splice && chance(50) ? pacing::edge_after_short_count : pacing::edge_after_eagain;
    return one;
}

step planner::any_receive(int side, std::size_t size) {
    step one{side, action::receive, pick(by_splice_to_small_pipe + 1), size, chance(30)};
    if (one.how == by_splice_to_small_pipe && size > largest_transfer) one.how = by_splice_out;
    // With nothing unread, an edge that has not been taken is no longer due.
    ends_[side].edge_due = false;
    if (chance(50) || !watch(side)) return one;
    set_blocking(side, false);
    one.paced =
        one.how < by_splice_out && chance(50) ? pacing::edge_after_short_count : pacing::edge_after_eagain;
    return one;
}

void planner::stream(int writer) {
    const std::size_t size = chance(50) ? size_up_to(largest_transfer) : 1 + pick(2 * largest_transfer);
    step sending = any_send(writer, size);
    add(any_receive(1 - writer, size));
    sending.overlaps = true;
    add(sending);
}

void planner::blocked_reader(int side) {
    const bool only_waits = chance(50);
    const std::size_t size = size_up_to(only_waits ? 2000 : largest_transfer);
    start_thread(only_waits ? step{side, action::wait, pick(ends_[side].watches ? 4 : 2)}
                            : any_receive(side, size));
    meanwhile(side);
    add(any_send(1 - side, size));
    add({side, action::join});
    if (only_waits) add_receive(side, size);
    ends_[side].edge_due = false;
}

void planner::blocked_writer(int side) {
    const std::size_t size = 100'000 + pick(2 * largest_transfer);
    start_thread(any_send(side, size));
    // On a lane, the writer would sleep only after a stall.
    if (steps_.back().what == action::see_blocked && chance(80)) steps_.pop_back();
    meanwhile(1 - side);
    add(any_receive(1 - side, size));
    add({side, action::join});
}

/// The reader stalls once or twice in mid stream.
void planner::slow_reader(int writer) {
    std::size_t left = chance(70) ? flood : largest_transfer;
    start_thread(any_send(writer, left));
    for (int stalls = 1 + pick(2); stalls > 0; --stalls) {
        const std::size_t part = 1 + pick(left / 8);
        add(any_receive(1 - writer, part));
        left -= part;
        add({1 - writer, action::pause, 0, stall});
    }
    add(any_receive(1 - writer, left));
    add({writer, action::join});
}

void planner::both_write_first(int side) {
    if (!flows_from(1 - side)) return;
    drain(side);
    const std::array<std::size_t, 2> sizes{1UL + pick(largest_transfer), 1UL + pick(largest_transfer)};
    for (const int writer : {side, 1 - side}) start_thread(any_send(writer, sizes[writer]));
    if (chance(30)) add({side, action::pause, 0, 8});
    for (const int writer : {side, 1 - side}) add(any_receive(1 - writer, sizes[writer]));
    for (const int writer : {side, 1 - side}) add({writer, action::join});
}

/// Bytes and the end of the stream each owe an edge, even to a reader that has left earlier bytes unread.
void planner::new_edge(int side) {
    end_state& near = ends_[side];
    if (!flows_from(1 - side) || near.unread + 2000 > sure_to_arrive || !watch(side)) return;
    if (near.unread != 0 && near.edge_due) add({side, action::wait, by_edge});
    add({side, action::wait, by_edge});
    if (chance(10)) {
        add({.side = 1 - side, .what = action::shutdown, .overlaps = true});
        ends_[1 - side].shut = true;
    } else {
        add_send(1 - side, size_up_to(2000), true);
        steps_.back().flag = chance(50);
    }
    near.edge_due = false;
}

/// A call that is under way keeps the socket open after a close, and a shutdown ends a reader's.
bool planner::end_beside_thread(int side) {
    if (!flows_from(0) || !flows_from(1)) return false;
    give_back(side);
    begin_scene(side);
    drain(side);
    set_blocking(side, true);
    const int roll = pick(3);
    const std::size_t size =
        roll == 0 ? 100'000 + pick(largest_transfer - 100'000) : size_up_to(sure_to_arrive);
    // Each is one call, since the descriptor may be gone before a second.
    step blocked{side, action::receive, pick(by_read), size, true};
    if (roll == 0) blocked = {side, action::send, pick(by_splice), size};
    if (roll == 1 && chance(50)) blocked = {side, action::wait, pick(ends_[side].watches ? 4 : 2)};
    blocked.in_thread = true;
    add(blocked);
    add({side, action::see_blocked});
    if (roll == 1) {
        add({side, action::shutdown, 0, 0, true});
        add({side, action::join});
        add({side, action::close});
    } else {
        add({side, action::close});
        add(roll == 0 ? any_receive(1 - side, size) : any_send(1 - side, size));
        add({side, action::join});
    }
    ends_[side].closed = true;
    return true;
}

}  // namespace sequences
