#include "core/socket/holders.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <csignal>

using namespace usersmc;

namespace {

/// Forks a holder that runs `then` and stops.
template <class Then>
pid_t fork_holder(holders& shared, Then then) {
    shared.expect_child(holders::block::create(1).get());
    const pid_t pid = fork();
    if (pid == 0) {
        shared.become_child(getpid(), true);
        then();
        raise(SIGSTOP);
        _exit(0);
    }
    waitpid(pid, nullptr, WUNTRACED);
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

TEST_CASE("with no memory to count in, an object stays shared") {
    holders shared;
    shared.expect_child(nullptr);
    CHECK_FALSE(shared.review(some_time));
}
