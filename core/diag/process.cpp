#include "core/diag/process.hpp"

#include <new>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/config/options.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/capture.hpp"
#include "core/diag/link_report.hpp"
#include "core/diag/log.hpp"
#include "core/diag/off_switch.hpp"
#include "core/diag/status_file.hpp"
#include "core/diag/tally.hpp"

namespace usersmc::diag {
namespace {

// Independent flags and a cache: none of them publishes other data.
constinit std::atomic<bool> started{false};
constinit std::atomic<bool> sandboxed{false};
constinit std::atomic<int> known_pid{0};

// Holds a guard from before_fork to the matching call. Only the guard's owner touches it.
alignas(descriptor_guard) constinit std::array<std::byte, sizeof(descriptor_guard)> fork_guard{};

void release_fork_guard() noexcept {
    std::launder(reinterpret_cast<descriptor_guard*>(fork_guard.data()))->~descriptor_guard();
}

}  // namespace

void start() noexcept {
    if (started.load(std::memory_order_relaxed) || started.exchange(true)) return;
    for (const auto& [about, wrong_part] : config::current_complaints()) {
        if (about == nullptr) continue;
        log(level::error, "bad_setting", 0, about->name, ": '", wrong_part,
            "' is not valid, so the default applies; valid: ", about->valid_values);
    }
}

void prepare() noexcept {
    if (is_sandboxed()) return;
    start();
    open_log();
    capture::open();
}

void enter_sandbox() noexcept {
    // Waits for a line that another thread is writing.
    const descriptor_guard guard;
    status_file::refresh_now();
    // We could not close it at a later chroot.
    config::run_directory::give_up("The program has installed a seccomp filter");
    sandboxed.store(true, std::memory_order_relaxed);
}

void before_fork() noexcept {
    new (fork_guard.data()) descriptor_guard;
}

void after_fork_in_parent() noexcept {
    release_fork_guard();
}

void after_fork_in_child() noexcept {
    known_pid.store(0, std::memory_order_relaxed);
    config::run_directory::give_up_if_outside();
    status_file::abandon();
    tally::forget_all();
    off_switch::refresh();
    link_report::forget_all();
    release_fork_guard();
}

void at_exit() noexcept {
    if (!is_sandboxed()) status_file::remove();
}

int process_id() noexcept {
    if (known_pid.load(std::memory_order_relaxed) == 0)
        known_pid.store(sys::getpid(), std::memory_order_relaxed);
    return known_pid.load(std::memory_order_relaxed);
}

bool is_sandboxed() noexcept {
    return sandboxed.load(std::memory_order_relaxed);
}

}  // namespace usersmc::diag
