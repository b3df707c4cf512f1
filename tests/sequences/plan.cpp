#include "tests/sequences/plan.hpp"

#include <poll.h>

#include <array>
#include <utility>

#include "tests/sequences/planner.hpp"

namespace sequences {

std::vector<step> planner::plan() {
    add({0, action::listen});
    add({1, action::connect});
    add({0, action::accept});
    for (const int side : {0, 1}) {
        ends_[side].watches = chance(60);
        if (ends_[side].watches) add({side, action::watch});
    }
    if (chance(90)) warm_up(pick(2), true);
    for (const std::size_t length = 10 + pick(50); steps_.size() < length;) anything(pick(2));
    const int first = pick(2);
    give_back(1 - first);
    if (!has_scenes_ || !chance(15) || !end_beside_thread(first)) end(first);
    for (int more = pick(5); more > 0; --more) anything(1 - first);
    for (int more = pick(4); more > 0 && !ends_[1 - first].closed; --more) try_receive(1 - first, true);
    end(1 - first);
    return steps_;
}

void planner::anything(int side) {
    if (ends_[side].closed) return;
    if (has_scenes_ && chance(6)) return scene(side);
    const int roll = pick(1000);
    if (roll < 260) return send(side);
    if (roll < 400) return receive(side);
    if (roll < 540) return try_receive(side, false);
    if (roll < 620) return transfer(side);
    if (roll < 710) return wake(side);
    if (roll < 820) return look(side);
    if (roll < 860) return ask(side);
    if (roll < 900) return set_blocking(side, chance(50));
    if (roll < 920) return warm_up(side, false);
    if (roll < 935) return shutdown(side);
    if (roll < 936) return backlog(side);
    change_holder(side);
}

void planner::set_blocking(int side, bool blocks) {
    add({side, action::set_blocking, 0, 0, blocks});
}

void planner::warm_up(int side, bool must) {
    if (!flows_from(0) || !flows_from(1) || ends_[0].unread + ends_[1].unread != 0) return;
    add({side, action::ping, 0, 0, must});
    add({1 - side, action::pong, 0, 0, false, true});
}

void planner::settle(int side) {
    const end_state& near = ends_[side];
    const end_state& far = ends_[1 - side];
    const bool ended = far.shut || far.closed;
    const int events = (ended ? POLLRDHUP : 0) | (near.reset || (ended && near.shut) ? POLLHUP : 0);
    if (!near.closed) add({side, action::settle, events, near.unread});
}

void planner::add_send(int side, std::size_t size, bool overlaps) {
    const int roll = pick(400);
    const int how = roll == 0 ? by_dprintf : roll < 8 ? by_splice : roll % by_splice;
    add({side, action::send, size > 4096 && how == by_dprintf ? by_write : how, size, false, overlaps});
    may_have_left_lanes_ |= steps_.back().how == by_dprintf;
    if (!flows_from(side)) return;
    ends_[1 - side].unread += size;
    ends_[1 - side].edge_due = true;
}

void planner::add_receive(int side, std::size_t size) {
    const int how = chance(2) ? by_splice_out : pick(by_splice_out);
    add({side, action::receive, how, size, chance(30)});
}

void planner::send(int side) {
    const std::size_t room = sure_to_arrive - ends_[1 - side].unread;
    if (flows_from(side)) return room == 0 ? receive(1 - side) : add_send(side, size_up_to(room), false);
    settle(side);
    // One call only: a second would race with the reset that the first brings.
    add({side, action::send, pick(by_sendfile), size_up_to(100)});
    if (!ends_[side].shut) ends_[side].reset = true;
}

void planner::receive(int side) {
    end_state& near = ends_[side];
    if (near.unread == 0) return;
    const std::size_t size = chance(50) ? near.unread : size_up_to(near.unread);
    add_receive(side, size);
    near.unread -= size;
}

void planner::try_receive(int side, bool everything) {
    settle(side);
    const std::size_t size = everything || chance(30) ? sure_to_arrive : size_up_to(sure_to_arrive);
    const bool peek = chance(25);
    add({side, action::try_receive, pick(by_read), size, peek});
    if (!peek) ends_[side].unread -= std::min(size, ends_[side].unread);
}

/// Both ends at once, for more than a ring holds.
void planner::transfer(int side) {
    if (!flows_from(side)) return;
    const std::size_t size = size_up_to(largest_transfer - sure_to_arrive);
    add_receive(1 - side, ends_[1 - side].unread + size);
    add_send(side, size, true);
    ends_[1 - side].unread = 0;
}

/// More than a ring holds, with nobody reading yet.
void planner::backlog(int side) {
    if (!flows_from(side)) return;
    add_send(side, 100'000 + pick(100'000), false);
    change_holder(pick(2));
    add_receive(1 - side, ends_[1 - side].unread);
    ends_[1 - side].unread = 0;
}

void planner::wake(int side) {
    end_state& near = ends_[side];
    const int how = pick(near.watches ? 4 : 2);
    if (near.unread != 0) {
        if (how == by_edge && !near.edge_due) return;
        add({side, action::wait, how});
    } else {
        if (!flows_from(1 - side)) return;
        add({side, action::wait, how});
        add_send(1 - side, size_up_to(2000), true);
        steps_.back().flag = chance(30);
    }
    if (how == by_edge) near.edge_due = false;
}

void planner::look(int side) {
    settle(side);
    add({side, action::look, pick(ends_[side].watches ? 3 : 2)});
}

void planner::ask(int side) {
    settle(side);
    add({side, action::ask, pick(3)});
}

void planner::shutdown(int side) {
    if (ends_[side].shut) return;
    if (!flows_from(1 - side)) settle(side);
    add({side, action::shutdown});
    ends_[side].shut = true;
}

void planner::change_holder(int side) {
    // The manual's exception: whoever is handed a socket after its writer was killed gets an error.
    if (give_back(side) || someone_was_killed_) return;
    const int roll = pick(100);
    const action what = roll < 45   ? action::duplicate
                        : roll < 60 ? action::fork
                        : roll < 75 ? action::lend
                        : roll < 85 ? action::hand_over
                        : roll < 93 ? action::pass
                        : roll < 96 ? action::spawn
                                    : action::exec;
    add({side, what, 0, 0, chance(50)});
    ends_[side].lent = what == action::lend;
    // An epoll set goes on watching a descriptor that was closed while a duplicate lives.
    const bool is_watched = ends_[side].watches || ends_[side].watches_room;
    may_have_left_lanes_ |= what == action::duplicate ? is_watched : what != action::fork;
}

bool planner::give_back(int side) {
    if (ends_[side].lent) add({side, action::give_back});
    return std::exchange(ends_[side].lent, false);
}

void planner::end(int side) {
    give_back(side);
    if (chance(60)) receive(side);
    const int roll = pick(100);
    const action what = roll < 80   ? action::close
                        : roll < 92 ? action::abort
                        : roll < 96 ? action::exit
                                    : action::kill;
    // The manual's exception: this reset would be reported as ECONNRESET, not EPIPE.
    if (what == action::kill && ends_[side].shut && ends_[side].unread != 0) {
        add_receive(side, std::exchange(ends_[side].unread, 0));
    }
    if (what == action::abort || ends_[side].unread != 0) {
        // A reset destroys whatever is still on its way.
        settle(side);
        settle(1 - side);
        ends_[1 - side].reset = true;
    }
    add({side, what});
    ends_[side].closed = true;
    someone_was_killed_ = what == action::kill;
}

std::vector<step> make_plan(std::uint64_t seed) {
    return planner{seed}.plan();
}

std::string describe(const step& one) {
#define NAME(name) #name,
    static constexpr std::array names{SEQUENCE_ACTIONS(NAME)};
#undef NAME
    static constexpr std::array pacings{"", " edge after EAGAIN", " edge after a short count"};
    return std::string{one.side == 0 ? "server " : "client "} + (one.overlaps ? "meanwhile " : "") +
           (one.in_thread ? "in a thread " : "") + names.at(static_cast<std::size_t>(one.what)) +
           " how=" + std::to_string(one.how) + " size=" + std::to_string(one.size) +
           (one.flag ? " flag" : "") + pacings.at(static_cast<std::size_t>(one.paced));
}

}  // namespace sequences
