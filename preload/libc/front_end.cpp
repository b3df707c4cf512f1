// What the engine needs of libc, and the library's start and end. The signals' part is in signals.cpp.
#include <pthread.h>
#include <sched.h>

#include "core/config/preloading.hpp"
#include "core/diag/process.hpp"
#include "core/engine/process/fork.hpp"
#include "core/engine/process/lifetime.hpp"
#include "preload/image/musl.hpp"
#include "preload/libc/real.hpp"
#include "preload/routes/inheritance.hpp"
#include "preload/routes/newer_calls.hpp"
#include "preload/routes/runtimes.hpp"
#include "preload/routes/survey.hpp"

namespace usersmc {
namespace {

[[gnu::constructor]] void on_load() {
    const int errno_before = errno;
    const entry stay;
    config::library_path = real::own_path();
    survey::install();
    diag::start();
    front_end::watch_forks();
    newer_calls::unbind_missing();
    runtimes::recognise();
    inheritance::take_up();
    errno = errno_before;
}

[[gnu::destructor]] void on_unload() {
    if (called_by_program()) inside(lifetime::before_exit);
}

}  // namespace

void front_end::test_cancellation() {
    pthread_testcancel();
}

// It has no clean-ups, so a cancellation can unwind from any of its instructions.
[[gnu::noinline]] long front_end::sleep(long number, long a, long b, long c, long d, long e, long f) {
    if (musl::is_running()) return musl::sleep(number, a, b, c, d, e, f);
    int type = 0;
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    const long result = sys::raw(number, a, b, c, d, e, f);
    pthread_setcanceltype(type, nullptr);
    return result;
}

int front_end::current_cpu() noexcept {
    return sched_getcpu();
}

void front_end::watch_forks() noexcept {
    static constinit std::atomic<bool> done{false};  // Whoever sets it registers.
    if (done.load() || done.exchange(true)) return;
    // libc does not say whether the fork worked. The child of one that did not is counted for good, which
    // only keeps these sockets on TCP.
    pthread_atfork(
        forking::prepare, [] { forking::in_parent(false); }, forking::in_child);
}

}  // namespace usersmc
