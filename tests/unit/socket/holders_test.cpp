#include "core/socket/holders.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <csignal>

#include "base/fork_gate.hpp"
#include "core/diag/process.hpp"
#include "core/socket/holder_pool.hpp"

using namespace usersmc;

namespace {

void begin_fork() {
    fork_gate::close();
    holder_pool::before_fork();
}

void end_fork_in_parent(holders& shared, bool failed) {
    holder_pool::after_fork_in_parent(failed);
    fork_gate::open_in_parent();
    shared.follow_fork();
}

/// Forks a holder that runs `then` and stops.
template <class Then>
pid_t fork_holder(holders& shared, Then then) {
    begin_fork();
    diag::before_fork();
    const pid_t pid = fork();
    if (pid == 0) {
        fork_gate::open_in_child();
        diag::after_fork_in_child();
        shared.enter_child(true);
        holder_pool::after_fork_in_child();
        then();
        raise(SIGSTOP);
        _exit(0);
    }
    diag::after_fork_in_parent();
    waitpid(pid, nullptr, WUNTRACED);
    end_fork_in_parent(shared, false);
    return pid;
}

void end_holder(pid_t pid, int options = 0) {
    kill(pid, SIGKILL);
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | options);
}

const instant some_time = instant{} + 1h;

}  // namespace

TEST_CASE("a child is a holder until it leaves or is gone") {
    holders shared;
    const bool leaves = GENERATE(true, false);
    const pid_t child = fork_holder(shared, [&] {
        if (leaves) shared.leave();
    });
    CHECK(shared.review(some_time) == leaves);
    // Not yet reaped, it holds nothing either.
    end_holder(child, WNOWAIT);
    CHECK(shared.review(some_time));
    CHECK_FALSE(shared.is_shared());
    waitpid(child, nullptr, 0);
}

TEST_CASE("an exec counts as leaving only once it has had time to fail") {
    holders shared;
    const bool fails = GENERATE(true, false);
    const pid_t child = fork_holder(shared, [&] {
        shared.begin_exec();
        if (fails) shared.exec_failed();
    });
    CHECK_FALSE(shared.review(some_time));
    CHECK(shared.review(some_time + 1s) == !fails);
    end_holder(child);
}

TEST_CASE("an escape in a child outlasts the child") {
    holders shared;
    end_holder(fork_holder(shared, [&] { shared.mark_escaped(diag::reason::escaped_exec); }));
    CHECK_FALSE(shared.review(some_time));
    CHECK(shared.escape_reason() == diag::reason::escaped_exec);
}

TEST_CASE("a child that has yet to run is a holder, unless its fork failed") {
    holders shared;
    const bool failed = GENERATE(true, false);
    begin_fork();
    end_fork_in_parent(shared, failed);
    CHECK(shared.is_shared() == !failed);
    holders made_later;
    made_later.follow_fork();
    CHECK_FALSE(made_later.is_shared());
}
