// System calls that go through no libc.
#include <pthread.h>
#include <unistd.h>

#include "base/sys.hpp"

#pragma GCC visibility push(default)
extern "C" {

long inline_call(long number, long a, long b, long c, long d, long e, long f) {
    return usersmc::sys::raw(number, a, b, c, d, e, f);
}

/// Makes a call by syscall() on a thread that has been cancelled, and returns its result, or -1 if it never
/// ended.
long call_when_cancelled(long number, long a, long b, long c) {
    struct work {
        long number, a, b, c, result;
    } call{number, a, b, c, -1};
    pthread_t thread{};
    const auto run = [](void* pending) -> void* {
        work& wanted = *static_cast<work*>(pending);
        pthread_cancel(pthread_self());
        wanted.result = syscall(wanted.number, wanted.a, wanted.b, wanted.c, 0L, 0L, 0L);
        pthread_testcancel();
        return nullptr;
    };
    void* ending = nullptr;
    pthread_create(&thread, nullptr, run, &call);
    pthread_join(thread, &ending);
    return ending == PTHREAD_CANCELED ? call.result : -1;
}
}
