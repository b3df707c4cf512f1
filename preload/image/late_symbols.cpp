// What we use of glibc that musl lacks, or that came or moved into libc.so.6 after 2.28. A loader that cannot
// satisfy a reference ends the program. So the library has definitions of its own, which look the function up
// when it is first called. exports.map must hide each.
#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include "preload/image/musl.hpp"
#include "preload/image/old_glibc.hpp"
#include "preload/libc/real.hpp"

/// The next definition of `name`, or null.
#define USERSMC_NEXT(name)                                                         \
    [] {                                                                           \
        static constinit usersmc::real::function<decltype(&::name)> cached{#name}; \
        return cached.address();                                                   \
    }()

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

/// libstdc++ asks this before it skips an atomic operation, and "no" is always safe.
char __libc_single_threaded = 0;

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
    if (usersmc::old_glibc::forbids_lanes()) return ENOSYS;
    return USERSMC_NEXT(pthread_create)(thread, attributes, body, argument);
}

int pthread_join(pthread_t thread, void** result) {
    return USERSMC_NEXT(pthread_join)(thread, result);
}

int pthread_detach(pthread_t thread) noexcept {
    return USERSMC_NEXT(pthread_detach)(thread);
}

int pthread_attr_setstacksize(pthread_attr_t* attributes, size_t size) noexcept {
    const auto next = USERSMC_NEXT(pthread_attr_setstacksize);
    return next != nullptr ? next(attributes, size) : ENOSYS;
}

int pthread_condattr_setclock(pthread_condattr_t* attributes, clockid_t clock) noexcept {
    const auto next = USERSMC_NEXT(pthread_condattr_setclock);
    return next != nullptr ? next(attributes, clock) : ENOSYS;
}

int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* before) noexcept {
    return sigprocmask(how, wanted, before) == 0 ? 0 : errno;
}

void pthread_testcancel() {
    if (const auto next = USERSMC_NEXT(pthread_testcancel)) next();
}

int dlclose(void* handle) noexcept {
    return USERSMC_NEXT(dlclose)(handle);
}

char* dlerror() noexcept {
    return USERSMC_NEXT(dlerror)();
}

const char* strerrordesc_np(int error) noexcept {
    return usersmc::old_glibc::is_before(32) || usersmc::musl::is_running()
               ? std::strerror(error)
               : USERSMC_NEXT(strerrordesc_np)(error);
}

/// The unwinder's own, whose one routine is harmless to repeat.
int pthread_once(pthread_once_t* done, void (*routine)()) {
    if (const auto next = USERSMC_NEXT(pthread_once)) return next(done, routine);
    routine();
    return 0;
}

/// The unwinder only asks whether there is one.
int __pthread_key_create(pthread_key_t* /*key*/, void (* /*destructor*/)(void*)) noexcept {
    return ENOSYS;
}

int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* object) noexcept {
    if (const auto next = USERSMC_NEXT(__register_atfork)) return next(prepare, parent, child, object);
    return USERSMC_NEXT(pthread_atfork)(prepare, parent, child);
}

[[noreturn]] void __chk_fail() {
    if (const auto next = USERSMC_NEXT(__chk_fail)) next();
    std::abort();
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC diagnostic pop
#undef USERSMC_NEXT
