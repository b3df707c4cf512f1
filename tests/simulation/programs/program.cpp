#include "tests/simulation/programs/program.hpp"

#include "tests/simulation/programs/system.hpp"

namespace usersmc::simulation {
namespace {

constexpr std::uint16_t port = 80;

bool is_open_in(const process& holder, const talker& end) noexcept {
    return holder.find(end.fd) == end.socket;
}

}  // namespace

program::program(const plan& script, int end, ledger& books, process& home)
    : script_{script}, end_{end}, books_{books}, home_{home}, loop_{books} {}

void program::add(const std::array<end_plan, 2>& connection, account& record, std::uint64_t seed) {
    ends_.emplace_back(connection[end_], connection[1 - end_], record, books_, seed);
}

void program::start(std::function<void()> work) {
    ++unfinished_threads_;
    cpu->start(home_, [this, body = std::move(work)] {
        body();
        --unfinished_threads_;
    });
}

int program::connect(const program& peer, int flags) {
    if (end_ == server) return must(SYS_accept4, listener_, nullptr, nullptr, flags);
    cpu->sleep_until([&] { return peer.listener_ >= 0; });
    const int fd = must(SYS_socket, AF_INET, SOCK_STREAM | flags, 0);
    const sockaddr_in address = address_in(server, port);
    const long result = call(SYS_connect, fd, &address, sizeof address);
    if (result != 0 && result != -EINPROGRESS) cpu->fail("connect returned %ld", result);
    return fd;
}

void program::run(const program& peer) {
    // These low numbers come free later, so that none that a racing close frees is ever given out again.
    std::array<int, 6> placeholders{};
    for (int& fd : placeholders) fd = must(SYS_eventfd2, 0, O_CLOEXEC);
    for (talker& end : ends_) end.prepare();
    if (const auto count =
            std::ranges::count_if(ends_, [](const talker& end) { return end.script.uses_epoll(); })) {
        loop_.open(static_cast<std::size_t>(count), script_.epoll_threads[end_]);
        for (int i = 0; i < script_.epoll_threads[end_]; ++i) start([this] { loop_.run(); });
    }
    if (end_ == server) {
        const int fd = must(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        const sockaddr_in address = address_in(server, port);
        must(SYS_bind, fd, &address, sizeof address);
        must(SYS_listen, fd, SOMAXCONN);
        listener_ = fd;
    }
    for (talker& end : ends_) {
        cpu->sleep_for(end.script.start_delay);
        end.fd = connect(peer, SOCK_CLOEXEC | (end.blocks() ? 0 : SOCK_NONBLOCK));
        end.socket = home_.find(end.fd);
        if (end.script.ending == last_act::abort) {
            const linger reset{1, 0};
            end.record.expect_abort();
            must(SYS_setsockopt, end.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        }
        begin_talking(end);
    }
    for (const int fd : placeholders) must(SYS_close, fd);
    is_set_up_ = true;
    for (const disturbance& each : script_.disturbances) {
        if (each.is_programs_own() && each.end == end_) cpu->start(home_, [this, &each] { disturb(each); });
    }
    cpu->sleep_until([this] { return unfinished_threads_ == 0; });
    exit();
}

void program::begin_talking(talker& end) {
    if (end.script.uses_epoll()) return loop_.add(end);
    if (!end.script.has_two_threads) return start([this, &end] { talk(end, true, true); });
    start([this, &end] { talk(end, false, true); });
    start([this, &end] { talk(end, true, false); });
}

/// One call, after a poll if the socket does not block.
void program::step(talker& end, bool receives, bool sends) {
    if (end.blocks()) return void(sends ? end.send() : end.receive());
    pollfd asked{end.fd, static_cast<short>((receives ? POLLIN : 0) | (sends ? POLLOUT : 0)), 0};
    const std::size_t received = end.record.received();
    const auto declare = [&](bool waits) {
        if (receives) end.record.awaits_input = waits ? 1 : 0;
        if (sends) end.record.awaits_room = waits;
    };
    declare(true);
    const int count = must(SYS_ppoll, &asked, 1, nullptr, nullptr, sys::signal_set_size);
    declare(false);
    if (count != 1 || asked.revents == 0)
        cpu->fail("%s: a poll with no time limit returned %d", end.record.name(), count);
    end.record.note_events(static_cast<unsigned short>(asked.revents), static_cast<unsigned>(asked.events),
                           received);
    if (receives && (asked.revents & ~POLLOUT) != 0) end.receive(true);
    if (sends && (asked.revents & ~POLLIN) != 0) end.send();
}

void program::talk(talker& end, bool receives, bool sends) {
    for (;;) {
        if (sends) end.finish_sending();
        if (!receives) cpu->sleep_until([&] { return end.wants_room() || end.has_sent_all(); });
        const bool wants_input = receives && end.wants_input();
        const bool wants_room = sends && end.wants_room();
        if (!wants_input && !wants_room) break;
        const std::size_t limit = end.script.hands_over_after;
        const bool is_due = (limit != 0 && end.calls >= limit) ||
                            (end.script.hands_over_after_death && end.record.peer_was_killed());
        if (is_due && is_set_up_ && &kernel::caller() == &home_) {
            fork([this, &end] {
                end.record.user = &kernel::caller();
                close_inherited(&end);
                talk(end, true, true);
            });
            return end.close();
        }
        step(end, wants_input, wants_room);
    }
    if (sends) end.finish_sending();
    if (end.script.ending == last_act::racing_close) return receives ? close_during_send(end) : void();
    if (++end.finished_threads == (end.script.has_two_threads ? 2 : 1) && end.script.ending != last_act::exit)
        end.close();
}

void program::close_during_send(talker& end) {
    cpu->sleep_until(
        [&] { return is_set_up_ && (end.record.sent() >= end.script.ends_after || end.has_sent_all()); });
    end.close();
}

void program::disturb(const disturbance& what) {
    cpu->sleep_until([&] { return books_.bytes_moved() >= what.after_bytes; });
    cpu->sleep_for(what.delay);
    if (unfinished_threads_ == 0) return;
    ++unfinished_threads_;
    if (what.what == disturbance::kind::fork) {
        fork([this, &what] {
            if (cpu->chance().one_in(2)) close_inherited(nullptr);
            cpu->sleep_for(what.lasts);
        });
    } else {
        trace("tries to exec");
        for (talker& end : ends_) end.record.has_tried_exec = true;
        if (call(SYS_execve, "missing", nullptr, nullptr) != -ENOENT)
            cpu->fail("exec did not fail as it should");
    }
    --unfinished_threads_;
}

void program::fork(std::function<void()> child) {
    const ledger::prompt_call prompt{books_, "fork"};
    const image* engine = home_.engine;
    trace("begins to fork");
    for (talker& end : ends_) end.record.has_begun_fork = true;
    if (engine != nullptr) engine->entries().before_fork();
    process& made = os->fork([this, body = std::move(child)] {
        body();
        exit();
    });
    for (talker& end : ends_) {
        if (is_open_in(made, end)) end.record.add_holder(made);
    }
    if (engine != nullptr) engine->entries().after_fork_in_parent();
}

void program::close_inherited(const talker* spared) {
    for (talker& end : ends_) {
        if (&end != spared && is_open_in(kernel::caller(), end)) end.close();
    }
}

void program::exit() {
    for (talker& end : ends_) end.record.begin_close();
    const ledger::prompt_call prompt{books_, "exit"};
    call(SYS_exit_group, 0);
}

}  // namespace usersmc::simulation
