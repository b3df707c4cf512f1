#pragma once
#include <aio.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "preload/runtime/symbols.hpp"

// libc declares this only for fortified builds.
extern "C" int __vdprintf_chk(int fd, int flag, const char* format, va_list arguments);

/// Marks an entry point. Nothing else is exported.
#define USERSMC_EXPORT extern "C" [[gnu::visibility("default")]]
/// Exports `name` as another name of the entry point `target`, which the same file defines.
#define USERSMC_ALIAS(name, target) \
    asm(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #target)

/// The next definition of each function that we interpose: libc's, or another preloaded library's.
namespace usersmc::real {

void* look_up(const char* name) noexcept;
/// From the constructor, so that no signal handler has to call dlsym.
void look_up_all() noexcept;

template <class Pointer>
class function {
public:
    constexpr explicit function(const char* name) noexcept : name_{name} {}

    Pointer address() noexcept {
        void* known = address_.load(std::memory_order_relaxed);
        if (known == nullptr) address_.store(known = look_up(name_), std::memory_order_relaxed);
        return reinterpret_cast<Pointer>(known);
    }
    template <class... Args>
    auto operator()(Args... args) {
        return address()(args...);
    }

private:
    std::atomic<void*> address_{nullptr};  // Threads that race to fill it store the same value.
    const char* name_;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define USERSMC_DECLARE(name) inline constinit function<decltype(&::name)> name{#name};
USERSMC_REAL_FUNCTIONS(USERSMC_DECLARE)
#undef USERSMC_DECLARE
#pragma GCC diagnostic pop

}  // namespace usersmc::real
