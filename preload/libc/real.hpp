#pragma once
#include <aio.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <mntent.h>
#include <mqueue.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "preload/libc/convention.hpp"
#include "preload/libc/symbols.hpp"

extern "C" {
// libc declares these only for fortified builds.
int __vdprintf_chk(int fd, int flag, const char* format, va_list arguments);
int __open_2(const char* path, int flags);
int __open64_2(const char* path, int flags);
int __openat_2(int directory, const char* path, int flags);
int __openat64_2(int directory, const char* path, int flags);
mqd_t __mq_open_2(const char* name, int flags) noexcept;
#if !__GLIBC_PREREQ(2, 39)
int pidfd_spawn(int* pidfd, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const list[], char* const environment[]);
int pidfd_spawnp(int* pidfd, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const list[], char* const environment[]);
#endif
}

/// Marks an entry point. Nothing else is exported.
#define USERSMC_EXPORT extern "C" [[gnu::visibility("default")]]
/// Exports `name` as another name of the entry point `target`, which the same file defines.
#define USERSMC_ALIAS(name, target) \
    asm(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #target)

/// The next definition of each function that we interpose: libc's, or another preloaded library's.
namespace usersmc::real {

/// Safe anywhere, for a name that libc has: the libraries up to libc are never unloaded.
void* look_up(const char* name) noexcept;
/// For any other name. Takes the loader's lock.
void* look_up_anywhere(const char* name) noexcept;
/// Before libc's symbols are pointed at us, after which `look_up` would find our own functions.
void look_up_all() noexcept;
/// The library's file, as the loader has found it.
const char* own_path() noexcept;

template <class Pointer>
class function {
public:
    constexpr explicit function(const char* name) noexcept : name_{name} {}

    Pointer address() noexcept {
        void* known = address_.load(std::memory_order_relaxed);
        return reinterpret_cast<Pointer>(known != nullptr ? known : find());
    }
    template <class... Args>
    auto operator()(Args... args) {
        return address()(args...);
    }

private:
    [[gnu::cold, gnu::noinline]] void* find() noexcept {
        void* const found = look_up(name_);
        void* earlier = nullptr;
        return address_.compare_exchange_strong(earlier, found) ? found : earlier;
    }

    std::atomic<void*> address_{nullptr};  // The first value stays: a later search may find our own function.
    const char* name_;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define USERSMC_DECLARE(name) inline constinit function<decltype(&::name)> name{#name};
USERSMC_REAL_FUNCTIONS(USERSMC_DECLARE)
USERSMC_NEWER_FUNCTIONS(USERSMC_DECLARE)
#undef USERSMC_DECLARE
#pragma GCC diagnostic pop

}  // namespace usersmc::real
