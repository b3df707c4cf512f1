// The engine's front end in the simulation, and the few functions of libc that it must not really call.
#include "core/engine/front_end.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include "base/clock.hpp"
#include "base/sys.hpp"
#include "core/engine/dispatch.hpp"
#include "core/engine/process/fork.hpp"
#include "tests/simulation/engine/boundary.hpp"

namespace usersmc {

long sys::simulated(long number, long a, long b, long c, long d, long e, long f) noexcept {
    const long words[] = {a, b, c, d, e, f};
    return simulated_system_call(number, words);
}

// The model has neither signals nor cancellation.
void front_end::test_cancellation() {}
void front_end::deliver_signals() {}
void front_end::deliver_signals_under(const sigset_t& /*mask*/) {}
void front_end::watch_forks() noexcept {}

bool front_end::in_signal_handler() noexcept {
    return false;
}

long front_end::sleep(long number, long a, long b, long c, long d, long e, long f) {
    return sys::raw(number, a, b, c, d, e, f);
}

int front_end::current_cpu() noexcept {
    return static_cast<int>(sys::call(simulation::which_cpu));
}

namespace {

long programs_call(long number, const long* words) {
    const auto kernel = [](const system_call& made) {
        return sys::call(made.number, made.a.value, made.b.value, made.c.value, made.d.value, made.e.value,
                         made.f.value);
    };
    const system_call asked{number, {words[0]}, {words[1]}, {words[2]}, {words[3]}, {words[4]}, {words[5]}};
    const std::optional<long> result = engine::dispatch(asked, kernel);
    return result ? *result : kernel(asked);
}

}  // namespace
}  // namespace usersmc

using namespace usersmc;

extern "C" {

[[gnu::visibility("default")]] thread_local simulation::engine_entries simulated_engine{
    programs_call, forking::prepare, [] { forking::in_parent(false); }, forking::in_child};

int clock_gettime(clockid_t /*clock*/, timespec* time) noexcept {
    *time = to_timespec(duration{simulated_nanoseconds()});
    return 0;
}

int pthread_create(pthread_t* made, const pthread_attr_t* /*how*/, void* (*body)(void*),
                   void* argument) noexcept {
    *made = static_cast<pthread_t>(sys::call(simulation::start_thread, body, argument));
    return 0;
}

int pthread_join(pthread_t joined, void** /*result*/) {
    return static_cast<int>(sys::call(simulation::join_thread, joined));
}

/// The simulator's own thread must go on taking SIGSEGV.
int pthread_sigmask(int /*how*/, const sigset_t* /*wanted*/, sigset_t* /*before*/) noexcept {
    return 0;
}

/// The engine would find, and change, the simulator's own count of threads.
void* dlsym(void* /*library*/, const char* /*name*/) noexcept {
    return nullptr;
}
}
