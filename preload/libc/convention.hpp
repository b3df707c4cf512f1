#pragma once
#include <cerrno>

/// The engine keeps the kernel's convention, in which a failure is a negative errno.
namespace usersmc {

/// The call of `function` with `arguments`, for the engine to make.
template <class Function, class... Arguments>
auto call_of(Function& function, Arguments... arguments) noexcept {
    return [&function, arguments...] {
        const long result = function(arguments...);
        return result == -1 ? -static_cast<long>(errno) : result;
    };
}

/// Runs `call`, which is the engine's, and gives its result as libc would. Success leaves errno alone.
template <class Result = int, class Call>
[[gnu::always_inline]] inline Result as_libc(Call call) {
    const int before = errno;
    const long result = call();
    // Some requests of fcntl and ioctl give other negative values.
    const bool has_failed = result < 0 && result > -4096;
    errno = has_failed ? static_cast<int>(-result) : before;
    return static_cast<Result>(has_failed ? -1 : result);
}

}  // namespace usersmc
