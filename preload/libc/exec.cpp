#include <alloca.h>

#include "core/engine/process/lifetime.hpp"
#include "preload/libc/real.hpp"
#include "preload/routes/static_go.hpp"

using namespace usersmc;

namespace {

/// Gathers an execl's arguments and calls `run(arguments, what_follows_them)`. On the stack, for a vfork
/// child.
template <class Exec>
int with_argument_list(const char* first, va_list rest, Exec run) {
    va_list counting;
    va_copy(counting, rest);
    std::size_t count = 1;
    for (const char* next = first; next != nullptr; next = va_arg(counting, const char*)) ++count;
    va_end(counting);
    auto* const list = static_cast<const char**>(alloca(count * sizeof(char*)));
    list[0] = first;
    for (std::size_t i = 1; i < count; ++i) list[i] = va_arg(rest, const char*);
    return run(const_cast<char* const*>(list), rest);
}

int exec(const hand_over::heir& next, kernel_call call) {
    return as_libc([&] { return lifetime::around_exec(next, call); });
}

int exec_path(const char* path, char* const* list, char* const* environment, kernel_call call) {
    return exec({path, environment}, [&] {
        static_go::try_exec(path, list, environment);
        return call();
    });
}

int exec_file(const char* file, char* const* list, char* const* environment, kernel_call call) {
    return exec({file, environment}, [&] {
        static_go::with_path_of(file,
                                [&](const char* path) { static_go::try_exec(path, list, environment); });
        return call();
    });
}

}  // namespace

USERSMC_EXPORT int execve(const char* path, char* const list[], char* const environment[]) noexcept {
    return exec_path(path, list, environment, call_of(real::execve, path, list, environment));
}

USERSMC_EXPORT int execveat(int directory, const char* path, char* const list[], char* const environment[],
                            int flags) noexcept {
    return exec({path, environment}, call_of(real::execveat, directory, path, list, environment, flags));
}

USERSMC_EXPORT int fexecve(int fd, char* const list[], char* const environment[]) noexcept {
    return exec({}, call_of(real::fexecve, fd, list, environment));
}

USERSMC_EXPORT int execv(const char* path, char* const list[]) noexcept {
    return exec_path(path, list, environ, call_of(real::execv, path, list));
}

USERSMC_EXPORT int execvp(const char* file, char* const list[]) noexcept {
    return exec_file(file, list, environ, call_of(real::execvp, file, list));
}

USERSMC_EXPORT int execvpe(const char* file, char* const list[], char* const environment[]) noexcept {
    return exec_file(file, list, environment, call_of(real::execvpe, file, list, environment));
}

USERSMC_EXPORT int execl(const char* path, const char* first, ...) noexcept {
    va_list rest;
    va_start(rest, first);
    const int result = with_argument_list(
        first, rest, [&](char* const* list, va_list /*after*/) { return execv(path, list); });
    va_end(rest);
    return result;
}

USERSMC_EXPORT int execlp(const char* file, const char* first, ...) noexcept {
    va_list rest;
    va_start(rest, first);
    const int result = with_argument_list(
        first, rest, [&](char* const* list, va_list /*after*/) { return execvp(file, list); });
    va_end(rest);
    return result;
}

USERSMC_EXPORT int execle(const char* path, const char* first, ...) noexcept {
    va_list rest;
    va_start(rest, first);
    const int result = with_argument_list(first, rest, [&](char* const* list, va_list after) {
        return execve(path, list, va_arg(after, char* const*));
    });
    va_end(rest);
    return result;
}
