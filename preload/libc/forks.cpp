// fork, daemon and forkpty need no entry point: libc calls the handlers that front_end::watch_forks
// gives it.
#include "core/engine/process/cloning.hpp"
#include "core/engine/process/fork.hpp"
#include "core/engine/process/lifetime.hpp"
#include "preload/libc/jump.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

USERSMC_EXPORT pid_t _Fork() noexcept {
    return forking::bracket([] { return real::_Fork(); });
}

/// Returns libc's vfork.
USERSMC_BEFORE_JUMP void* usersmc_before_vfork() noexcept {
    if (escape::ban() != diag::reason::seccomp) vfork_child::expect();
    return reinterpret_cast<void*>(real::vfork.address());
}

// The child returns first and overwrites any frame of ours, so libc's vfork has to be jumped to.
USERSMC_JUMP(vfork);
USERSMC_ALIAS(__vfork, vfork);

USERSMC_EXPORT int clone(int (*function)(void*), void* stack, int flags, void* argument, ...) noexcept {
    va_list arguments;
    va_start(arguments, argument);
    auto* const parent_id = va_arg(arguments, pid_t*);
    void* const storage = va_arg(arguments, void*);
    auto* const child_id = va_arg(arguments, pid_t*);
    va_end(arguments);
    if (function == nullptr || !forking::expect_clone(static_cast<unsigned>(flags))) {
        return real::clone(function, stack, flags, argument, parent_id, storage, child_id);
    }
    auto call = std::pair{function, argument};
    int (*const start)(void*) = [](void* pending) {
        forking::in_child();
        const auto [programs_function, programs_argument] = *static_cast<decltype(call)*>(pending);
        const int status = programs_function(programs_argument);
        inside(lifetime::before_exit);
        return status;
    };
    return forking::bracket(
        [&] { return real::clone(start, stack, flags, &call, parent_id, storage, child_id); });
}

USERSMC_EXPORT void _exit(int status) {
    if (called_by_program()) inside(lifetime::before_exit);
    real::_exit(status);
    __builtin_unreachable();
}
USERSMC_ALIAS(_Exit, _exit);
