#include "preload/runtime/signals.hpp"

#include <ucontext.h>

#include <array>

#include "base/sys.hpp"
#include "base/thread_role.hpp"
#include "preload/runtime/real.hpp"
#include "preload/runtime/vfork.hpp"

namespace usersmc::signals {
namespace {

using full_handler = void (*)(int, siginfo_t*, void*);
constexpr int last_signal = 64;

/// Stored before our handler is installed. A handler that takes one argument can be called with three.
struct programs_action {
    std::atomic<full_handler> handler;
    std::atomic<bool> wants_info;
};
constinit std::array<programs_action, last_signal + 1> actions{};

constexpr std::uint64_t bit(int number) noexcept {
    return std::uint64_t{1} << (number - 1);
}

/// These belong to the instruction that raised them, and cannot wait.
bool is_synchronous(int number) noexcept {
    constexpr std::uint64_t faults =
        bit(SIGSEGV) | bit(SIGBUS) | bit(SIGFPE) | bit(SIGILL) | bit(SIGTRAP) | bit(SIGSYS) | bit(SIGABRT);
    return (faults & bit(number)) != 0;
}

void on_signal(int number, siginfo_t* info, void* context);

void hold_back(int number, siginfo_t* info, ucontext_t& interrupted) noexcept {
    const std::uint64_t mask = bit(number);
    struct sigaction action {};
    real::sigaction(number, nullptr, &action);
    if ((action.sa_flags & SA_RESETHAND) != 0 && action.sa_handler == SIG_DFL) {
        action.sa_sigaction = on_signal;
        real::sigaction(number, &action, nullptr);
    }
    sys::call(SYS_rt_tgsigqueueinfo, sys::getpid(), sys::call(SYS_gettid), number, info);
    if (sigismember(&interrupted.uc_sigmask, number) == 0) {
        sigaddset(&interrupted.uc_sigmask, number);
        state.held = state.held | mask;
    }
    if ((action.sa_flags & SA_RESTART) == 0) state.forbids_restart = true;
    state.interrupted = true;
    state.sleep_time = {};
}

void on_signal(int number, siginfo_t* info, void* context) {
    if (this_thread_role != thread_role::program && !is_synchronous(number)) {
        // Another signal must not get in between a load of `held` and its store.
        const std::uint64_t all = ~std::uint64_t{0};
        sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &all, nullptr, sys::signal_set_size);
        return hold_back(number, info, *static_cast<ucontext_t*>(context));
    }
    const int outer = state.handling;
    state.handling = number;
    actions[static_cast<std::size_t>(number)].handler.load()(number, info, context);
    state.handling = outer;
}

bool is_function(const struct sigaction& action) noexcept {
    return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && action.sa_sigaction != on_signal;
}

}  // namespace

void deliver_held() {
    const std::uint64_t held = state.held;
    state.held = 0;
    state.interrupted = false;
    state.forbids_restart = false;
    sys::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &held, nullptr, sys::signal_set_size);
}

void deliver_under(const sigset_t& mask) {
    timespec now{};
    sys::call(SYS_ppoll, nullptr, 0, &now, &mask, sys::signal_set_size);
}

bool in_handler() noexcept {
    const int number = state.handling;
    if (number == 0) return false;
    // A handler that left by siglongjmp has had its signal unblocked.
    std::uint64_t blocked = 0;
    sys::call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &blocked, sys::signal_set_size);
    if ((blocked & bit(number)) == 0) state.handling = 0;
    return state.handling != 0;
}

int set_action(int number, const struct sigaction* action, struct sigaction* old) noexcept {
    if (number < 1 || number > last_signal) return real::sigaction(number, action, old);
    programs_action& slot = actions[static_cast<std::size_t>(number)];
    const full_handler old_handler = slot.handler.load();
    const bool old_wants_info = slot.wants_info.load();
    struct sigaction wrapped {};
    // A vfork child has handlers of its own but our table is its parent's.
    if (action != nullptr && is_function(*action) && !vfork_child::is_running()) {
        wrapped = *action;
        slot.handler.store(wrapped.sa_sigaction);
        slot.wants_info.store((wrapped.sa_flags & SA_SIGINFO) != 0);
        wrapped.sa_sigaction = on_signal;
        wrapped.sa_flags |= SA_SIGINFO;
        action = &wrapped;
    }
    const int result = real::sigaction(number, action, old);
    if (result != 0 || old == nullptr) return result;
    const bool was_reset =
        old->sa_handler == SIG_DFL && (old->sa_flags & SA_RESETHAND) != 0 && old_handler != nullptr;
    if ((old->sa_sigaction == on_signal || was_reset) && !old_wants_info) old->sa_flags &= ~SA_SIGINFO;
    if (old->sa_sigaction == on_signal) old->sa_sigaction = old_handler;
    return 0;
}

sighandler_t adopt(int number, sighandler_t previous) noexcept {
    if (previous == SIG_ERR) return previous;
    struct sigaction action {};
    action.sa_handler = previous;
    if (action.sa_sigaction == on_signal)
        action.sa_sigaction = actions[static_cast<std::size_t>(number)].handler.load();
    previous = action.sa_handler;
    if (real::sigaction(number, nullptr, &action) == 0 && is_function(action))
        set_action(number, &action, nullptr);
    return previous;
}

}  // namespace usersmc::signals
