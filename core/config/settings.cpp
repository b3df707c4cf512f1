#include "core/config/settings.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/mutex.hpp"
#include "base/sys.hpp"
#include "core/config/options.hpp"

namespace usersmc::config {
namespace {

constinit settings values;
constinit complaints refused;
constinit mutex first_use;
// Stored after `values` and `refused`, which never change again.
constinit std::atomic<bool> ready{false};

[[gnu::noinline]] void load() noexcept {
    // A handler that ran now would wait for its own thread.
    const std::uint64_t all_signals = UINT64_MAX;
    std::uint64_t before = 0;
    sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &before, sizeof before);
    {
        const std::lock_guard lock{first_use};
        if (!ready.load(std::memory_order_relaxed)) {
            read_environment(getauxval(AT_SECURE) != 0 ? nullptr : environ, values, refused);
            ready.store(true, std::memory_order_release);
        }
    }
    sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
}

}  // namespace

const settings& current() noexcept {
    if (!ready.load(std::memory_order_acquire)) load();
    return values;
}

const complaints& current_complaints() noexcept {
    current();
    return refused;
}

}  // namespace usersmc::config
