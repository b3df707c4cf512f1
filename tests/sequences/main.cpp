// Plays seeded sequences of socket and process calls on both ends of a connection, and prints "SEED HASH" for
// the results of each. A run under smc_run must print what a plain run does.
// usage: sequences [first=0] [count=1] [lanes=1] [cold=1] [show=1] [pauses=0] [address=A] [patience=SECONDS]
//
// lanes=1 insists on lanes. cold=1 leaves out the round trips that wait for them, so that the first steps
// meet the negotiation, and exits where it would be killed. show=1 prints every step. pauses=0 leaves the
// pauses out, which changes no result on TCP. A crash, a wrong byte or a hang ends the run.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <new>
#include <random>
#include <utility>

#include "tests/native/program.hpp"
#include "tests/sequences/board.hpp"

namespace sequences {

void print_transcript(const board& shared) {
    const std::uint32_t sequence = shared.printed.get();
    const std::vector<step> plan = make_plan(shared.first_seed + sequence);
    for (std::size_t index = 0; index < plan.size(); ++index) {
        const long result = shared.results[index];
        const bool taken = shared.ends[plan[index].side].position.get() > sequence * most_steps + index;
        const std::string outcome = !taken       ? "not finished"
                                    : result < 0 ? strerrorname_np(static_cast<int>(-result))
                                                 : std::to_string(result);
        std::printf("  %3zu %s: %s\n", index, describe(plan[index]).c_str(), outcome.c_str());
    }
}

namespace {
using namespace testing;

void* map(int file) {
    void* memory = mmap(nullptr, sizeof(board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) fail("mmap");
    return memory;
}

board& make_board(int file, const arguments& given) {
    checked(ftruncate(file, sizeof(board)), "ftruncate");
    board& shared = *new (map(file)) board;
    std::minstd_rand random;
    for (std::size_t index = 0; index < shared.text.size(); ++index) {
        // No zero byte, since dprintf is one of the ways to send.
        shared.text[index] = index < board::period ? static_cast<char>(1 + random() % 255)
                                                   : shared.text[index - board::period];
    }
    shared.first_seed = given.number("first", 0);
    shared.count = given.number("count", 1);
    shared.lanes = given.number("lanes", 0) != 0;
    shared.cold = given.number("cold", 0) != 0;
    shared.show = given.number("show", 0) != 0;
    shared.pauses = given.number("pauses", 1) != 0;
    shared.address = ipv4(given.text("address", "0.0.0.0"), 0);
    return shared;
}

/// Starts each end in a process group of its own, and replaces one that ends as a step.
class supervisor {
public:
    supervisor(board& shared, int file) : shared_{shared}, file_{file} {}

    int run(unsigned patience) {
        checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
        struct sigaction interrupt {};
        interrupt.sa_handler = [](int) {};
        sigaction(SIGALRM, &interrupt, nullptr);
        start(0);
        start(1);
        for (std::uint32_t seen = 0;;) {
            alarm(patience);
            int status = 0;
            const pid_t pid = wait(&status);
            if (pid < 0 && errno == ECHILD)
                return shared_.printed.get() == shared_.count ? 0 : give_up("ended");
            const std::uint32_t before = std::exchange(seen, shared_.printed.get());
            if (pid < 0 && before == seen) return give_up("hung");
            if (pid < 0 || replace(pid) || status == 0) continue;
            if (WIFSIGNALED(status))
                std::fprintf(stderr, "process %d: %s\n", pid, strsignal(WTERMSIG(status)));
            return give_up("failed");
        }
    }

private:
    void start(int side) {
        const pid_t pid = checked(fork(), "fork");
        if (pid == 0) {
            setpgid(0, 0);
            act(shared_, file_, side);
        }
        groups_[side] = pid;
    }

    bool replace(pid_t pid) {
        for (const int side : {0, 1}) {
            end_record& end = shared_.ends[side];
            if (end.dying != pid) continue;
            end.dying = 0;
            end.position.set(end.next_process_position);
            start(side);
            return true;
        }
        return false;
    }

    int give_up(const char* how) {
        print_transcript(shared_);
        std::printf("%lu %s\n", shared_.first_seed + shared_.printed.get(), how);
        for (const pid_t group : groups_) kill(-group, SIGKILL);
        return 1;
    }

    board& shared_;
    int file_;
    std::array<pid_t, 2> groups_{};
};

}  // namespace
}  // namespace sequences

int main(int, char** argv) {
    using namespace sequences;
    const arguments given{argv};
    std::signal(SIGPIPE, SIG_IGN);
    // One that came while musl's fork had it blocked would interrupt another thread's epoll_wait.
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, nullptr);
    if (const int file = static_cast<int>(given.number("board", -1)); file >= 0) {
        board& shared = *static_cast<board*>(map(file));
        const auto side = static_cast<int>(given.number("side", 0));
        shared.ends[side].position.set(shared.ends[side].next_process_position);
        act(shared, file, side);
    }
    const int file = checked(memfd_create("board", 0), "memfd_create");
    return supervisor{make_board(file, given), file}.run(given.number("patience", 15));
}
