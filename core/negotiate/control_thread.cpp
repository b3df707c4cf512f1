#include "core/negotiate/control_thread.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>
#include <system_error>

#include "base/thread_role.hpp"
#include "core/control/process_state.hpp"
#include "core/negotiate/control_plane.hpp"

namespace usersmc::control_thread {
namespace {

using diag::reason;
constexpr std::size_t stack_size = std::size_t{1} << 20;

constinit process_state::control_words& words = this_process->control;

void destroy_plane() noexcept {
    control_plane* old = words.plane.exchange(nullptr);
    words.gate.lock();
    words.gate.unlock();
    delete old;
}

void decline_requests(reason why, std::string_view detail) noexcept {
    while (const ref<servable> request = service_queue::pop()) {
        auto& waiting = static_cast<connection&>(*request);
        const std::lock_guard guard{waiting};
        if (waiting.is<state::seeking>() || waiting.is<state::in_clc>())
            waiting.on(event::declined{why, detail});
    }
}

/// Returns when asked to words.stop, or after a failure has been given to the connections that were waiting.
void run_plane() noexcept {
    setup_failure failure{reason::memory, "none for the control plane"};
    try {
        if (words.plane.load() == nullptr) words.plane.store(new control_plane{words.stop});
        return words.plane.load()->run();
    } catch (const setup_failure& known) {
        failure = known;
    } catch (const std::runtime_error&) {
        failure = {reason::no_descriptors, "none for the control plane"};
    } catch (const std::exception&) {
    }
    destroy_plane();
    bells::silence(control_bell);
    decline_requests(failure.why, failure.detail);
}

/// libc ends the process when its count of threads falls to 0, which ours must not prevent. It publishes the
/// count for debuggers.
void count_in_libc(int change) noexcept {
    if (void* count = dlsym(RTLD_DEFAULT, "__nptl_nthreads"))
        std::atomic_ref{*static_cast<int*>(count)}.fetch_add(change);
}

void* run(void* /*unused*/) {
    this_thread_role = thread_role::control;
    words.thread_id = sys::call(SYS_gettid);
    sys::call(SYS_prctl, PR_SET_NAME, "usersmc");
    control_socket::enter_run_directory();
    while (!words.stop.load()) {
        run_plane();
        pollfd bell{bells::descriptor(control_bell), POLLIN, 0};
        if (!words.stop.load()) sys::call(SYS_ppoll, &bell, 1, nullptr, nullptr, 0);
    }
    return nullptr;
}

void* prepare_control_socket(void* /*unused*/) {
    this_thread_role = thread_role::control;
    words.thread_id = sys::call(SYS_gettid);
    control_socket::enter_run_directory();
    control_socket::prepare_for_confinement();
    return nullptr;
}

bool create_thread(void* (*body)(void*)) noexcept {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    int error = pthread_create(&words.thread, &attributes, body, nullptr);
    // The program's thread-local storage comes out of the stack, and may be larger.
    if (error == EINVAL) error = pthread_create(&words.thread, nullptr, body, nullptr);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return error == 0;
}

void await_thread() noexcept {
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(words.thread, nullptr);
    pthread_setcancelstate(cancellation, nullptr);
    // The kernel lets a joiner go before the thread has left the process, and unshare counts threads.
    const instant limit = clock_now() + 1s;
    while (sys::call(SYS_tgkill, sys::getpid(), words.thread_id, 0) == 0 && clock_now() < limit)
        sys::call(SYS_sched_yield);
}

bool spawn() noexcept {
    words.stop.store(false);
    const bool is_made = create_thread(run);
    words.running.store(is_made);
    if (is_made) count_in_libc(-1);
    return is_made;
}

void join() noexcept {
    count_in_libc(+1);
    words.stop.store(true);
    bells::ring(control_bell);
    await_thread();
}

}  // namespace

bool is_running() noexcept {
    return words.running.load();
}

reason start() noexcept {
    if (words.running.load()) return reason::none;
    const std::lock_guard guard{words.lifecycle};
    if (words.running.load()) return reason::none;
    if (!bells::open_control_bell()) return reason::no_descriptors;
    return spawn() ? reason::none : reason::no_control_thread;
}

void poll_fabrics(bool thorough) noexcept {
    const read_gate::reading guard{words.gate};
    if (control_plane* current = words.plane.load()) current->poll(thorough);
}

pause::pause() noexcept : was_running_{(words.lifecycle.lock(), words.running.load())} {
    if (was_running_) join();
}

pause::~pause() {
    if (was_running_ && !spawn()) tear_down();
    words.lifecycle.unlock();
}

void pause::tear_down() noexcept {
    was_running_ = false;
    words.running.store(false);
    const thread_role role = std::exchange(this_thread_role, thread_role::control);
    destroy_plane();
    decline_requests(reason::no_control_thread, "it has been stopped");
    this_thread_role = role;
}

void pause::prepare_for_confinement() noexcept {
    // Binding takes a working directory, and the program's is not ours to change.
    if (create_thread(prepare_control_socket)) await_thread();
}

}  // namespace usersmc::control_thread
