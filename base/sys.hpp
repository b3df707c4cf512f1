#pragma once
#include <poll.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <ctime>
#include <type_traits>

/// Raw system calls. Unlike libc's they are not interposed, are no cancellation points and leave errno
/// alone: a failure is a negative errno.
namespace usersmc::sys {

/// The model kernel, in a build for the simulation.
long simulated(long number, long a, long b, long c, long d, long e, long f) noexcept;

inline long raw(long number, long a, long b, long c, long d, long e, long f) noexcept {
#if defined(USERSMC_SIMULATED)
    return simulated(number, a, b, c, d, e, f);
#elif defined(__x86_64__)
    long result = 0;
    register long r10 asm("r10") = d;
    register long r8 asm("r8") = e;
    register long r9 asm("r9") = f;
    asm volatile("syscall"
                 : "=a"(result)
                 : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return result;
#elif defined(__aarch64__)
    register long x8 asm("x8") = number;
    register long x0 asm("x0") = a;
    register long x1 asm("x1") = b;
    register long x2 asm("x2") = c;
    register long x3 asm("x3") = d;
    register long x4 asm("x4") = e;
    register long x5 asm("x5") = f;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "usersmc runs on x86-64 and arm64"
#endif
}

template <class T>
long word(T value) noexcept {
    if constexpr (std::is_null_pointer_v<T>) {
        return 0;
    } else if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<long>(value);
    } else {
        return static_cast<long>(value);
    }
}

template <class... Args>
long call(long number, Args... args) noexcept {
    static_assert(sizeof...(Args) <= 6);
    const long words[6] = {word(args)...};
    return raw(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/// The kernel's own, which is smaller than libc's sigset_t.
inline constexpr unsigned long signal_set_size = 8;

inline int getpid() noexcept {
    return static_cast<int>(call(SYS_getpid));
}

inline void close(int fd) noexcept {
    call(SYS_close, fd);
}

/// Those of `wanted`, and any errors, that poll reports for `fd` now.
inline unsigned events_of(int fd, unsigned wanted) noexcept {
    pollfd entry{fd, static_cast<short>(wanted), 0};
    timespec now{};
    call(SYS_ppoll, &entry, 1, &now, nullptr, 0);
    return static_cast<unsigned short>(entry.revents);
}

/// The count of bytes that the ioctl `request` gives, or 0.
inline std::size_t queue_length(int fd, unsigned long request) noexcept {
    int count = 0;
    call(SYS_ioctl, fd, request, &count);
    return count > 0 ? static_cast<std::size_t>(count) : 0;
}

template <class T>
long get_option(int fd, int level, int name, T& value) noexcept {
    unsigned length = sizeof value;
    return call(SYS_getsockopt, fd, level, name, &value, &length);
}

template <class T>
long set_option(int fd, int level, int name, const T& value) noexcept {
    return call(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

/// Tells the CPU that this is a spin loop.
inline void relax() noexcept {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
}

}  // namespace usersmc::sys
