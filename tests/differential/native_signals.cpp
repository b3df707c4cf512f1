// The steps of scenarios that Python cannot take: signal handlers, jumps and cancellation.
#include <pthread.h>
#include <sys/time.h>

#include <atomic>
#include <csetjmp>
#include <csignal>

#include "tests/native/program.hpp"

namespace {
using namespace testing;
using any_function = long (*)(long, long, long, long, long, long);

// Shared only between a thread and its own signal handlers.
std::atomic<int> handled{0};
std::atomic<std::int64_t> first_handled_at{0};
sigjmp_buf way_out;
int handler_socket = -1;
sockaddr_in handler_address{};

void handle(int signal, void (*handler)(int), int flags) {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = flags;
    checked(sigaction(signal, &action, nullptr), "sigaction");
}

void set_alarm(long first_microseconds, long interval_microseconds) {
    const itimerval timer{.it_interval = {0, interval_microseconds}, .it_value = {0, first_microseconds}};
    setitimer(ITIMER_REAL, &timer, nullptr);
}

void round_trip(int fd) {
    char byte = 'm';
    write_all(fd, &byte, 1);
    read_all(fd, &byte, 1);
}

struct blocked_call {
    any_function function;
    const long* words;
    bool cancel_first;
    bool unwound = false;

    long make() const { return function(words[0], words[1], words[2], words[3], words[4], words[5]); }
};

void* make_call(void* argument) {
    struct on_unwind {
        blocked_call& call;
        ~on_unwind() { call.unwound = true; }
    } guard{*static_cast<blocked_call*>(argument)};
    if (guard.call.cancel_first) pthread_cancel(pthread_self());
    guard.call.make();
    return nullptr;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void count_signal(int) {
    if (handled++ == 0) first_handled_at = now();
}

int signals_counted() {
    return handled.exchange(0);
}

/// Whether a thread in `function` is cancelled, with its destructors run.
int cancel_in(any_function function, const long* words, int before_the_call) {
    blocked_call call{function, words, before_the_call != 0};
    pthread_t thread{};
    pthread_create(&thread, nullptr, make_call, &call);
    if (!call.cancel_first) {
        usleep(30'000);
        pthread_cancel(thread);
    }
    void* result = nullptr;
    pthread_join(thread, &result);
    return result == PTHREAD_CANCELED && call.unwound ? 1 : 0;
}

/// Whether a handler's siglongjmp ends a wait in `function`.
int jump_out_of(any_function function, const long* words) {
    if (sigsetjmp(way_out, 1) != 0) return 1;
    handle(
        SIGALRM, [](int) { siglongjmp(way_out, 1); }, SA_RESTART);
    set_alarm(30'000, 0);
    blocked_call{function, words, false}.make();
    return 0;
}

/// After a burst of round trips, `function` waits for nothing and a signal comes within microseconds. Returns
/// how many times out of `tries` it slept through that signal, and needed the next.
int signals_slept_through(int fd, any_function function, const long* words, int tries) {
    handle(SIGALRM, count_signal, 0);
    int lost = 0;
    for (int attempt = 0; attempt < tries; ++attempt) {
        for (int trip = 0; trip < 100; ++trip) round_trip(fd);
        handled = 0;
        set_alarm(30, 20'000);
        const std::int64_t entered = now();
        blocked_call{function, words, false}.make();
        if (errno != EINTR) fail("an interrupted wait");
        set_alarm(0, 0);
        if (handled > 1 && first_handled_at > entered + 10'000) ++lost;
    }
    return lost;
}

/// Sends `m` on `fd` while handlers interrupt it to send `h` there too, until there have been `count`.
/// Returns the number of `m`.
int send_under_signals(int fd, int count) {
    static int wanted = 0;
    wanted = count;
    handler_socket = fd;
    handled = 0;
    const auto send_one = [](int) {
        if (handled < wanted && send(handler_socket, "h", 1, MSG_DONTWAIT) == 1) ++handled;
    };
    handle(SIGALRM, send_one, SA_RESTART);
    set_alarm(100, 100);
    int sent = 0;
    for (; handled < count; ++sent) write_all(fd, "m", 1);
    set_alarm(0, 0);
    return sent;
}

/// Makes round trips on `fd` while `count` handlers each connect to `port`, send `h` and close.
int connect_under_signals(int fd, const char* address, int port, int count) {
    static int wanted = 0;
    wanted = count;
    handler_address = ipv4(address, port);
    handled = 0;
    const auto connect_once = [](int) {
        const int saved = errno;
        const int other = connect_to(handler_address);
        write_all(other, "h", 1);
        close(other);
        if (++handled < wanted) set_alarm(300, 0);
        errno = saved;
    };
    handle(SIGALRM, connect_once, SA_RESTART);
    set_alarm(300, 0);
    while (handled < count) round_trip(fd);
    return handled;
}
}
#pragma GCC visibility pop
