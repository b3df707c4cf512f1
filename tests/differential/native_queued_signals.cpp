// Bursts of real-time signals at a thread that keeps entering the library.
#include <poll.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "tests/native/program.hpp"

namespace queued {
namespace {
using namespace testing;

constexpr int count = 900;
constexpr int numbers = 2;

enum fault {
    misordered = 1,
    not_once = 2,
    wrong_info = 4,
    wrong_mask = 8,
    wrong_stack = 16,
    mask_left = 32,
    not_reset = 64
};

// The sending thread reads only `arrived`; the rest is between one thread and its handlers.
std::atomic<int> arrived{0};
std::atomic<int> faults{0};
std::array<std::atomic<int>, count> times{};
std::array<std::atomic<int>, numbers> latest{};
int action_flags = 0;
std::array<char, 1 << 18> alternate_stack;

void on_queued(int number, siginfo_t* info, void* context);

void install(int number) {
    struct sigaction action {};
    action.sa_sigaction = on_queued;
    action.sa_flags = action_flags | SA_SIGINFO | SA_RESTART;
    sigaddset(&action.sa_mask, SIGUSR2);
    checked(sigaction(number, &action, nullptr), "sigaction");
}

void expect(bool holds, fault otherwise) {
    if (!holds) faults |= otherwise;
}

void on_queued(int number, siginfo_t* info, void* context) {
    const int value = info->si_int;
    const bool defers = (action_flags & SA_NODEFER) == 0;
    expect(info->si_signo == number && number == SIGRTMIN + value % numbers && info->si_code == SI_QUEUE &&
               info->si_pid == getpid() && context != nullptr,
           wrong_info);
    // Otherwise the kernel stacks the handlers of a burst, and the last runs first.
    if (defers) expect(latest.at(value % numbers).exchange(value) < value, misordered);
    ++times.at(value);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    expect(sigismember(&mask, SIGUSR2) == 1 && sigismember(&mask, SIGRTMAX) == 0, wrong_mask);
    if (defers) expect(sigismember(&mask, number) == 1, wrong_mask);
    const char* frame = static_cast<char*>(__builtin_frame_address(0));
    const bool is_on_alternate = frame >= alternate_stack.begin() && frame < alternate_stack.end();
    expect(is_on_alternate == ((action_flags & SA_ONSTACK) != 0), wrong_stack);
    if ((action_flags & SA_RESETHAND) != 0) {
        struct sigaction present {};
        sigaction(number, nullptr, &present);
        expect(present.sa_handler == SIG_DFL, not_reset);
        install(number);
    }
    ++arrived;
}

void send_bursts(pthread_t receiver, bool to_process) {
    // The kernel resets a handler before it blocks the signal, and one that is sent in between kills.
    const int burst = (action_flags & SA_RESETHAND) != 0 ? 1 : 30;
    for (int value = 0; value < count; ++value) {
        const int number = SIGRTMIN + value % numbers;
        while ((to_process ? sigqueue(getpid(), number, {value})
                           : pthread_sigqueue(receiver, number, {value})) != 0)
            sched_yield();
        if (value % burst != burst - 1) continue;
        // Lets the receiver go back into the library.
        for (const std::int64_t limit = now() + 5 * second; arrived <= value && now() < limit;) usleep(100);
        usleep(300);
    }
}

/// The library's own thread is the only other one, and takes no signal.
std::thread start_sender(bool to_process) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread sender{send_bursts, pthread_self(), to_process};
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return sender;
}

}  // namespace

/// Waits on the idle socket `fd` until every signal has come. With `only_in_wait` they are blocked but for
/// the wait's own mask. Returns the faults that it has seen.
extern "C" [[gnu::visibility("default")]] int receive_queued_signals(int fd, int flags, int to_process,
                                                                     int only_in_wait) {
    action_flags = flags;
    const stack_t stack{.ss_sp = alternate_stack.data(), .ss_flags = 0, .ss_size = alternate_stack.size()};
    checked(sigaltstack(&stack, nullptr), "sigaltstack");
    sigset_t none;
    sigemptyset(&none);
    sigset_t usual = none;
    for (int i = 0; i < numbers; ++i) {
        latest.at(i) = -1;
        install(SIGRTMIN + i);
        if (only_in_wait != 0) sigaddset(&usual, SIGRTMIN + i);
    }
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
    std::thread sender = start_sender(to_process != 0);
    for (const std::int64_t limit = now() + 20 * second; arrived < count && now() < limit;) {
        pollfd idle{fd, POLLIN, 0};
        const timespec pause{0, 20'000'000};
        ppoll(&idle, 1, &pause, only_in_wait != 0 ? &none : nullptr);
    }
    sender.join();
    for (const std::atomic<int>& seen : times) expect(seen == 1, not_once);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    for (int number = 1; number <= SIGRTMAX; ++number)
        expect(sigismember(&mask, number) == sigismember(&usual, number), mask_left);
    return faults;
}

}  // namespace queued
