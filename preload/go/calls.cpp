// Go's system calls, onto the engine.

#include <sched.h>
#include <sys/ptrace.h>

#include "core/engine/io/pass_through.hpp"
#include "core/engine/process/cloning.hpp"
#include "core/negotiate/control_thread.hpp"
#include "preload/go/own_file.hpp"
#include "preload/go/patches.hpp"
#include "preload/go/threads.hpp"
#include "preload/routes/static_go.hpp"

namespace usersmc::go {
namespace {

/// A child has asked to be traced, and its debugger must find the program that it has named.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_debugged = false;

long make_raw(const system_call& call) noexcept {
    return sys::raw(call.number, call.a, call.b, call.c, call.d, call.e, call.f);
}

[[gnu::noinline]] void try_host(const system_call& exec, bool is_own_file) {
    const auto own_path = is_own_file ? own_file::present_path() : fixed_text<1023>{};
    static_go::try_exec(is_own_file ? own_path.c_str() : static_cast<const char*>(exec.a), exec.b, exec.c);
}

/// Nothing if it is of no concern, so that a profile shows it where Go has made it.
std::optional<long> make_call(system_call call) {
    if (call.number == SYS_read && io::may_skip_frame(call.a, direction::receive)) return std::nullopt;
    if (call.number == SYS_ptrace && call.a.value == PTRACE_TRACEME) is_debugged = true;
    own_file::name link;
    const bool is_redirected = own_file::redirect(call, link);
    const std::optional<long> result = engine::dispatch(call, [&](const system_call& made) {
        if (made.number == SYS_execve && !is_debugged) try_host(made, is_redirected);
        return make_raw(made);
    });
    return !result && is_redirected ? make_raw(call) : result;
}

/// Nothing unless the child of `call` could not return through our frames.
std::optional<std::uint64_t> flags_of_stackless_clone(const system_call& call) noexcept {
    if (call.number == SYS_vfork) return CLONE_VM | CLONE_VFORK;
    constexpr std::size_t stack_field = 5;
    const std::uint64_t* const fields = call.a;
    const bool is_new =
        call.number == SYS_clone3 && fields != nullptr && call.b.value > long{stack_field} * 8;
    if (!is_new && call.number != SYS_clone) return std::nullopt;
    const auto flags = is_new ? fields[0] : static_cast<std::uint64_t>(call.a);
    const bool has_stack = is_new ? fields[stack_field] != 0 : call.b.value != 0;
    return has_stack || (flags & CLONE_VM) != 0 ? std::optional{flags} : std::nullopt;
}

way_back begin_clone(std::uint64_t flags, site::kind from) {
    forking::expect_clone(flags);
    if (from != site::kind::new_process || (flags & CLONE_VFORK) == 0) return way_back::through_kernel;
    // No process has this id. Its own would not do: the first of a new PID namespace may have the same.
    own_thread.vfork_parent = -1;
    return way_back::through_vfork;
}

void end_vfork() noexcept {
    usersmc_go_thread.is_back_from_vfork = is_debugged = false;
    own_thread.vfork_parent = 0;
    this_thread_role = thread_role::program;
}

/// Go's handlers make a call only to repeat one on every thread, as for setuid. This thread may have been
/// starting the control thread, which must not keep what the program has given up.
void follow_missed_call() {
    usersmc_go_thread.has_missed_call = false;
    if (control_thread::is_running() && !vfork_child::is_running())
        inside([] { const control_thread::pause restarted; });
}

}  // namespace

[[gnu::used]] way_back usersmc_go_call(registers& at) {
    if (usersmc_go_thread.is_back_from_vfork) {
        end_vfork();
        return way_back::with_result;
    }
    const site::kind from = patches::kind_at(at.place);
    std::optional<long> result;
    if (from == site::kind::new_thread) {
        result = threads::start(at);
    } else if (from == site::kind::end_of_thread) {
        threads::end();
    } else if (from == site::kind::thread_pointer) {
        threads::keep_thread_pointer(at.call.b);
        result = 0;
    } else if (const std::optional<std::uint64_t> flags = flags_of_stackless_clone(at.call)) {
        return begin_clone(*flags, from);
    } else if (called_by_program()) {
        result = make_call(at.call);
    }
    if (usersmc_go_thread.has_missed_call) follow_missed_call();
    at.call.number = result.value_or(at.call.number);
    return result ? way_back::with_result : way_back::through_kernel;
}

}  // namespace usersmc::go
