#include "core/negotiate/control_thread.hpp"

#include <sys/prctl.h>

#include <system_error>

#include "base/thread_role.hpp"
#include "core/control/own_threads.hpp"
#include "core/control/process_state.hpp"
#include "core/negotiate/control_plane.hpp"

namespace usersmc::control_thread {
namespace {

using diag::reason;

constinit process_state::control_words& words = this_process->control;

void destroy_plane() noexcept {
    control_plane* old = words.plane.exchange(nullptr);
    words.gate.lock();
    words.gate.unlock();
    delete old;
    call_port::close_all();
}

void decline_requests(reason why, std::string_view detail) noexcept {
    while (const ref<servable> request = service_queue::pop()) {
        auto& waiting = static_cast<connection&>(*request);
        const std::lock_guard guard{waiting};
        if (waiting.is<state::seeking>() || waiting.is<state::in_clc>())
            waiting.on(event::declined{why, detail});
    }
}

/// Returns when asked to stop, or after a failure has been given to the connections that were waiting.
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

template <class Action>
void with_rdma(Action act) noexcept {
    const read_gate::reading guard{words.gate};
    const control_plane* current = words.plane.load();
    if (fabric* verbs = current != nullptr ? current->rdma_in_use() : nullptr) act(*verbs);
}

bool spawn() noexcept {
    words.stop.store(false);
    const bool is_made = own_threads::create(words.thread, run, nullptr);
    words.running.store(is_made);
    if (is_made) own_threads::leave_libcs_count();
    return is_made;
}

void join() noexcept {
    own_threads::rejoin_libcs_count();
    words.stop.store(true);
    bells::ring(control_bell);
    own_threads::await(words.thread, words.thread_id);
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

leadership::leadership() noexcept {
    with_rdma([this](fabric& verbs) { fd_ = verbs.lead(this); });
}

leadership::~leadership() {
    if (fd_ >= 0) with_rdma([this](fabric& verbs) { verbs.stop_leading(this, was_interrupted); });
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
    if (own_threads::create(words.thread, prepare_control_socket, nullptr))
        own_threads::await(words.thread, words.thread_id);
}

}  // namespace usersmc::control_thread
