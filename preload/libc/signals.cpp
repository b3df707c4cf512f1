#include "preload/libc/signals.hpp"

#include <ucontext.h>

#include <array>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "base/sys.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/vfork.hpp"
#include "preload/image/musl.hpp"
#include "preload/libc/alternate_stack.hpp"
#include "preload/libc/real.hpp"

#pragma weak getcontext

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

/// Signals 32 and 33 are libc's own.
constexpr std::uint64_t real_time = ~(bit(34) - 1);
constexpr std::uint64_t every_signal = ~std::uint64_t{0};

/// A real-time signal that the kernel has delivered, and whose handler has yet to run.
struct kept_signal {
    siginfo_t info;
    full_handler handler;
    /// What is blocked while the handler runs.
    std::uint64_t mask;
    bool wants_alternate_stack;
    /// A forked child has no pending signals.
    long thread;
    std::unique_ptr<kept_signal> next;
};

/// What a thread has to undo on its way out. Changed only with every signal blocked.
struct arrears {
    /// The signals that we have blocked and the program has not.
    std::uint64_t blocked;
    /// Those that a nested delivery has left for the outer one to block, and to count as held.
    std::uint64_t to_block;
    std::uint64_t to_hold;
    /// Owned, oldest first.
    kept_signal* kept;
    bool has_sent_again;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local arrears owed{};
/// The signal whose handler is running, or was until it jumped away.
[[gnu::tls_model("initial-exec")]] constinit thread_local volatile int handling = 0;
/// The last way out ran the handler of every signal that had been held back.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool left_none_pending = false;

/// Returns the mask before.
std::uint64_t set_mask(std::uint64_t mask) noexcept {
    std::uint64_t before = 0;
    sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sys::signal_set_size);
    return before;
}

std::uint64_t word_of(const sigset_t& set) noexcept {
    std::uint64_t word = 0;
    std::memcpy(&word, &set, sizeof word);
    return word;
}

void store_word(sigset_t& set, std::uint64_t word) noexcept {
    std::memcpy(&set, &word, sizeof word);
}

void on_signal(int number, siginfo_t* info, void* context);

/// Whether the kernel has stacked this delivery on another, whose handler has not begun.
bool is_nested(const ucontext_t& interrupted) noexcept {
#if defined(__x86_64__)
    return interrupted.uc_mcontext.gregs[REG_RIP] == sys::word(&on_signal);
#else
    return sys::word(interrupted.uc_mcontext.pc) == sys::word(&on_signal);
#endif
}

/// `mask` is the one that the kernel has set for the handler. False if there is no memory.
bool keep(const siginfo_t& info, const struct sigaction& action, std::uint64_t mask) noexcept {
    const int number = info.si_signo;
    mask = (mask & ~(owed.blocked | owed.to_block)) | word_of(action.sa_mask);
    if ((action.sa_flags & SA_NODEFER) == 0) mask |= bit(number);
    auto* added = new (std::nothrow) kept_signal{info,
                                                 actions[static_cast<std::size_t>(number)].handler.load(),
                                                 mask,
                                                 (action.sa_flags & SA_ONSTACK) != 0,
                                                 sys::call(SYS_gettid),
                                                 nullptr};
    if (added == nullptr) return false;
    kept_signal* last = owed.kept;
    while (last != nullptr && last->next) last = last->next.get();
    if (last == nullptr) {
        owed.kept = added;
    } else {
        last->next.reset(added);
    }
    return true;
}

void send_again(int number, siginfo_t* info, struct sigaction action) noexcept {
    if ((action.sa_flags & SA_RESETHAND) != 0 && action.sa_handler == SIG_DFL) {
        action.sa_sigaction = on_signal;
        real::sigaction(number, &action, nullptr);
    }
    sys::call(SYS_rt_tgsigqueueinfo, sys::getpid(), sys::call(SYS_gettid), number, info);
    owed.has_sent_again = true;
}

/// Only the outermost delivery's mask outlasts the handlers, and only it shows what the program has blocked.
void block_on_return(ucontext_t& interrupted, int number, std::uint64_t others) noexcept {
    const std::uint64_t before = word_of(interrupted.uc_sigmask);
    owed.to_block |= bit(number) | others;
    owed.to_hold |= bit(number);
    store_word(interrupted.uc_sigmask, before | owed.to_block);
    if (is_nested(interrupted)) return;
    owed.blocked |= std::exchange(owed.to_block, 0) & ~before;
    own_thread.signals.held = own_thread.signals.held | (std::exchange(owed.to_hold, 0) & owed.blocked);
}

void hold_back(int number, siginfo_t* info, ucontext_t& interrupted) noexcept {
    const std::uint64_t handlers_mask = set_mask(every_signal);
    struct sigaction action {};
    real::sigaction(number, nullptr, &action);
    const bool is_kept = (bit(number) & real_time) != 0 && keep(*info, action, handlers_mask);
    if (!is_kept) send_again(number, info, action);
    block_on_return(interrupted, number, is_kept ? real_time : 0);
    if ((action.sa_flags & SA_RESTART) == 0) own_thread.signals.forbids_restart = true;
    own_thread.signals.interrupted = true;
    own_thread.signals.sleep_time = {};
}

void run_handler(full_handler handler, int number, siginfo_t* info, void* context) {
    const int outer = handling;
    handling = number;
    handler(number, info, context);
    handling = outer;
}

void on_signal(int number, siginfo_t* info, void* context) {
    // A thread that has left with signals held is about to deliver them, and they come first.
    if ((this_thread_role != thread_role::program || own_thread.signals.interrupted) &&
        !is_synchronous(number))
        return hold_back(number, info, *static_cast<ucontext_t*>(context));
    run_handler(actions[static_cast<std::size_t>(number)].handler.load(), number, info, context);
}

/// Takes and leaves every signal blocked. `mask` is the thread's, which a handler may change in its context.
/// `waiting` are the signals that must not come before this one.
[[gnu::noinline]] void deliver(kept_signal& signal, std::uint64_t& mask, std::uint64_t waiting) {
    ucontext_t context{};
    if (!musl::is_running()) getcontext(&context);
    store_word(context.uc_sigmask, mask);
    sys::call(SYS_sigaltstack, nullptr, &context.uc_stack);
    const auto handle = [&] {
        set_mask(signal.mask | waiting);
        run_handler(signal.handler, signal.info.si_signo, &signal.info, &context);
        set_mask(every_signal);
    };
    if (signal.wants_alternate_stack) {
        on_alternate_stack(handle);
    } else {
        handle();
    }
    mask = word_of(context.uc_sigmask);
}

void deliver_all(std::unique_ptr<kept_signal> rest, std::uint64_t& mask, std::uint64_t sent_again) {
    while (rest) {
        // Moved to the stack, since the handler may never return.
        kept_signal first = std::move(*rest);
        rest = std::move(first.next);
        std::uint64_t waiting = sent_again;
        for (const kept_signal* later = rest.get(); later != nullptr; later = later->next.get())
            waiting |= bit(later->info.si_signo);
        if (first.thread == sys::call(SYS_gettid)) deliver(first, mask, waiting);
    }
}

bool is_function(const struct sigaction& action) noexcept {
    return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && action.sa_sigaction != on_signal;
}

}  // namespace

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

namespace usersmc {
using namespace signals;

void front_end::deliver_signals() {
    std::uint64_t mask = set_mask(every_signal);
    const arrears due = std::exchange(owed, {});
    const std::uint64_t sent_again = own_thread.signals.held & ~real_time;
    mask &= ~due.blocked;
    own_thread.signals.held = 0;
    own_thread.signals.interrupted = false;
    own_thread.signals.forbids_restart = false;
    deliver_all(std::unique_ptr<kept_signal>{due.kept}, mask, sent_again);
    set_mask(mask);
    left_none_pending = !due.has_sent_again;
    musl::end_if_cancelled();
}

void front_end::deliver_signals_under(const sigset_t& mask) {
    if (std::exchange(left_none_pending, false)) return;
    timespec now{};
    sys::call(SYS_ppoll, nullptr, 0, &now, &mask, sys::signal_set_size);
}

bool front_end::in_signal_handler() noexcept {
    const int number = handling;
    if (number == 0) return false;
    // A handler that left by siglongjmp has had its signal unblocked.
    std::uint64_t blocked = 0;
    sys::call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &blocked, sys::signal_set_size);
    if ((blocked & bit(number)) == 0) handling = 0;
    return handling != 0;
}

}  // namespace usersmc
