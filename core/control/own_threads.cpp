#include "core/control/own_threads.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/clock.hpp"
#include "base/sys.hpp"

namespace usersmc::own_threads {
namespace {

constexpr std::size_t stack_size = std::size_t{1} << 20;

/// glibc publishes it for debuggers. Only a thread of the program may look it up: one of ours would wait for
/// the loader's lock, whose holder may be waiting for it.
int* libcs_count() noexcept {
    // Threads that race store the same, and the address before the flag.
    static constinit std::atomic<int*> count{nullptr};
    static constinit std::atomic<bool> is_known{false};
    if (!is_known.load()) count.store(static_cast<int*>(dlsym(RTLD_DEFAULT, "__nptl_nthreads")));
    is_known.store(true);
    return count.load();
}

}  // namespace

bool create(pthread_t& thread, void* (*body)(void*), void* argument) noexcept {
    libcs_count();
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    int error = pthread_create(&thread, &attributes, body, argument);
    // The program's thread-local storage comes out of the stack, and may be larger.
    if (error == EINVAL) error = pthread_create(&thread, nullptr, body, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return error == 0;
}

void await(pthread_t thread, const long& id) noexcept {
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(thread, nullptr);
    pthread_setcancelstate(cancellation, nullptr);
    // The kernel lets a joiner go before the thread has left the process, and unshare counts threads.
    const instant limit = clock_now() + 1s;
    while (sys::call(SYS_tgkill, sys::getpid(), id, 0) == 0 && clock_now() < limit)
        sys::call(SYS_sched_yield);
}

bool leave_libcs_count() noexcept {
    int* count = libcs_count();
    if (count == nullptr || std::atomic_ref{*count}.fetch_sub(1) > 1) return true;
    rejoin_libcs_count();
    return false;
}

void rejoin_libcs_count() noexcept {
    if (int* count = libcs_count()) std::atomic_ref{*count}.fetch_add(1);
}

}  // namespace usersmc::own_threads
