// A front end with no interposing, which would hide the engine's calls from a sanitizer or the reverse.
#include "tests/races/front_end.hpp"

#include <pthread.h>
#include <sched.h>

#include "base/sys.hpp"
#include "core/engine/process/fork.hpp"

namespace usersmc {

// The program has neither signals nor cancellation.
void front_end::test_cancellation() {}
void front_end::deliver_signals() {}
void front_end::deliver_signals_under(const sigset_t& /*mask*/) {}

bool front_end::in_signal_handler() noexcept {
    return false;
}

void front_end::watch_forks() noexcept {
    [[maybe_unused]] static const int once = pthread_atfork(
        forking::prepare, [] { forking::in_parent(false); }, forking::in_child);
}

long front_end::sleep(long number, long a, long b, long c, long d, long e, long f) {
    return sys::raw(number, a, b, c, d, e, f);
}

int front_end::current_cpu() noexcept {
    return sched_getcpu();
}

long races::dispatch(const system_call& asked) {
    const auto kernel = [](const system_call& made) {
        return sys::call(made.number, made.a.value, made.b.value, made.c.value, made.d.value, made.e.value,
                         made.f.value);
    };
    const std::optional<long> result = engine::dispatch(asked, kernel);
    return result ? *result : kernel(asked);
}

}  // namespace usersmc

/// A ring passes from one connection's writer to the next by way of the peer, whose steps are out of sight.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl37-c,cert-dcl51-cpp)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
    return "race:^copy_to$\n";
}
