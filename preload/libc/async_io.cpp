// The set-up functions of liburing and libaio, whose system calls may be inline. Ours have the libraries' own
// symbol versions and are not the default, so a program that is linked with one gets ours, and one that only
// probes for it finds nothing.
#include "preload/routes/async_io.hpp"

#include "preload/libc/real.hpp"
#include "preload/libc/symbol_table.hpp"

// clang-format off
#define USERSMC_SET_UP_FUNCTIONS(X) \
    X(io_uring_queue_init, "LIBURING_2.0", has_ring) \
    X(io_uring_queue_init_params, "LIBURING_2.0", has_ring) \
    X(io_uring_queue_mmap, "LIBURING_2.0", has_ring) \
    X(io_uring_setup, "LIBURING_2.3", has_ring) \
    X(io_uring_queue_init_mem, "LIBURING_2.5", has_ring) \
    X(io_queue_init, "LIBAIO_0.1", has_context) \
    X(io_setup, "LIBAIO_0.4", has_context)
// clang-format on

namespace {

/// Each takes up to five words, and returns a negative errno on failure.
int set_up(const char* name, std::string_view what, long a, long b, long c, long d, long e) {
    // Its library may have come with a plug-in, and may go with it.
    const auto next =
        reinterpret_cast<int (*)(long, long, long, long, long)>(usersmc::real::look_up_anywhere(name));
    const int result = next == nullptr ? -ENOSYS : next(a, b, c, d, e);
    if (result >= 0) usersmc::async_io::found(what);
    return result;
}

}  // namespace

#define USERSMC_STAND_IN(name, version, what)                                   \
    USERSMC_EXPORT int usersmc_##name(long a, long b, long c, long d, long e) { \
        return set_up(#name, usersmc::async_io::what, a, b, c, d, e);           \
    }                                                                           \
    asm(".symver usersmc_" #name ", " #name "@" version);
USERSMC_SET_UP_FUNCTIONS(USERSMC_STAND_IN)
#undef USERSMC_STAND_IN

void* usersmc::async_io::stand_in_for(const char* name) noexcept {
#define USERSMC_MATCH(function, version, what) \
    if (is_same_name(name, #function)) return reinterpret_cast<void*>(usersmc_##function);
    USERSMC_SET_UP_FUNCTIONS(USERSMC_MATCH)
#undef USERSMC_MATCH
    return nullptr;
}
