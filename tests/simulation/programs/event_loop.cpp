#include "tests/simulation/programs/event_loop.hpp"

#include <sys/epoll.h>

#include <cinttypes>
#include <utility>

#include "tests/simulation/programs/system.hpp"

namespace usersmc::simulation {
namespace {

constexpr std::uint64_t stop_token = 0x5000;
constexpr std::uint64_t first_token = stop_token + 1;
constexpr unsigned broken = EPOLLERR | EPOLLHUP;

unsigned interest_of(const talker& end) noexcept {
    if (end.script.style == wait_style::epoll_edge) return EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
    return (end.wants_input() ? unsigned{EPOLLIN} : 0) | (end.wants_room() ? unsigned{EPOLLOUT} : 0) |
           (end.script.style == wait_style::epoll_once ? unsigned{EPOLLONESHOT} : 0);
}

}  // namespace

void event_loop::open(std::size_t connections, int threads) {
    unfinished_ = connections;
    threads_ = threads;
    set_ = must(SYS_epoll_create1, EPOLL_CLOEXEC);
    stop_ = must(SYS_eventfd2, 0, O_CLOEXEC);
    const epoll_event event{EPOLLIN, {.u64 = stop_token}};
    must(SYS_epoll_ctl, set_, EPOLL_CTL_ADD, stop_, &event);
}

void event_loop::add(talker& end) {
    member& added = members_.emplace_back(member{.end = &end, .is_busy = true});
    end.finish_sending();
    control(EPOLL_CTL_ADD, added);
    if (end.is_done()) remove(added);
    added.is_busy = false;
    declare_waits();
}

void event_loop::control(int operation, member& known) {
    const auto index =
        static_cast<std::uint64_t>(std::ranges::find(members_, known.end, &member::end) - members_.begin());
    known.interest = interest_of(*known.end);
    known.ever_wanted |= known.interest;
    known.is_armed = true;
    const epoll_event event{known.interest, {.u64 = first_token + index}};
    const ledger::prompt_call prompt{books_, "epoll_ctl"};
    must(SYS_epoll_ctl, set_, operation, known.end->fd, &event);
}

void event_loop::remove(member& known) {
    known.is_removed = true;
    control(EPOLL_CTL_DEL, known);
    if (known.end->script.ending != last_act::exit) known.end->close();
    const std::uint64_t one = 1;
    if (--unfinished_ == 0) must(SYS_write, stop_, &one, sizeof one);
}

/// A thread that is awake may hold an event that it has yet to serve, so nobody is owed one meanwhile.
void event_loop::declare_waits() {
    for (const member& each : members_) {
        const bool waits = sleepers_ == threads_ && !each.is_busy && !each.is_removed;
        each.end->record.awaits_input = waits && each.end->wants_input() ? 1 : 0;
        each.end->record.awaits_room = waits && each.end->wants_room();
    }
}

/// As nginx does, it takes a short count for the end of what there is, unless the peer has ended.
void event_loop::drain(member& known, unsigned events) {
    talker& end = *known.end;
    known.peer_has_ended = known.peer_has_ended || (events & (EPOLLRDHUP | broken)) != 0;
    known.may_read = known.may_read || (events & (EPOLLIN | broken)) != 0;
    known.may_write = known.may_write || (events & (EPOLLOUT | broken)) != 0;
    for (;; end.finish_sending()) {
        if (known.may_write && end.wants_room()) {
            known.may_write = end.send() == talker::outcome::moved || (events & broken) != 0;
        } else if (known.may_read && end.wants_input()) {
            known.may_read =
                end.receive(known.peer_has_ended) == talker::outcome::moved || known.peer_has_ended;
        } else {
            return;
        }
    }
}

void event_loop::serve(member& known, unsigned events) {
    talker& end = *known.end;
    cpu->sleep_until([&] { return !known.is_busy; });
    if (known.is_removed) return;
    known.is_busy = true;
    if (end.script.style == wait_style::epoll_edge) {
        drain(known, events);
    } else {
        if ((events & (EPOLLIN | broken)) != 0 && end.wants_input()) end.receive(threads_ == 1);
        if ((events & (EPOLLOUT | broken)) != 0 && end.wants_room()) end.send();
        end.finish_sending();
    }
    if (end.is_done()) {
        remove(known);
    } else if (!known.is_armed || interest_of(end) != known.interest) {
        control(EPOLL_CTL_MOD, known);
    }
    known.is_busy = false;
}

void event_loop::run() {
    constexpr epoll_event untouched{~0U, {.u64 = ~std::uint64_t{0}}};
    for (const int room = cpu->chance().among({1, 2, 8}); unfinished_ > 0;) {
        std::array<epoll_event, 8> found{};
        found.fill(untouched);
        std::array<member, 8> before{};
        std::array<std::size_t, 8> received{};
        std::ranges::copy(members_, before.begin());
        std::ranges::transform(members_, received.begin(),
                               [](const member& each) { return each.end->record.received(); });
        ++sleepers_;
        declare_waits();
        const auto count = static_cast<std::size_t>(must(SYS_epoll_pwait, set_, found.data(), room, -1));
        --sleepers_;
        declare_waits();
        if (count == 0) cpu->fail("a wait with no time limit returned no event");
        for (const epoll_event each : std::span{found}.subspan(count)) {
            if (each.events != untouched.events) cpu->fail("epoll wrote past the events that it returned");
        }
        for (const epoll_event each : std::span{found}.first(count)) {
            const std::uint64_t token = each.data.u64;
            const std::uint64_t index = token - first_token;
            if (token == stop_token && unfinished_ == 0) return;
            if (index >= members_.size())
                cpu->fail("epoll gave an event that nobody asked for: %#" PRIx64, token);
            member& known = members_[index];
            const char* name = known.end->record.name();
            if (before[index].is_removed && !before[index].is_busy)
                cpu->fail("%s: an event after its removal", name);
            if (!known.is_armed) cpu->fail("%s: a one-shot event came twice", name);
            known.is_armed = (known.interest & EPOLLONESHOT) == 0;
            known.end->record.note_events(each.events, threads_ == 1 ? known.interest : known.ever_wanted,
                                          received[index]);
        }
        for (const epoll_event each : std::span{found}.first(count))
            serve(members_[each.data.u64 - first_token], each.events);
    }
}

}  // namespace usersmc::simulation
