#include "core/diag/output.hpp"

#include <sys/resource.h>

#include <csignal>

#include "base/sys.hpp"
#include "core/diag/process.hpp"

namespace usersmc::diag {
namespace {

using signal_set = std::uint64_t;

constexpr signal_set only(int signal) noexcept {
    return signal_set{1} << static_cast<unsigned>(signal - 1);
}

}  // namespace

bool names_process(const config::path_text& pattern) noexcept {
    return pattern.view().find("%p") != std::string_view::npos;
}

config::path_text for_this_process(const config::path_text& pattern) noexcept {
    config::path_text path;
    for (std::string_view rest = pattern.view(); !rest.empty(); rest.remove_prefix(1)) {
        if (rest.starts_with("%p")) {
            path << process_id();
            rest.remove_prefix(1);
        } else {
            path << rest.front();
        }
    }
    return path;
}

long write_quietly(int fd, std::span<const iovec> parts) noexcept {
    const signal_set held = only(SIGPIPE) | only(SIGXFSZ) | only(SIGTTOU);
    signal_set before = 0;
    sys::call(SYS_rt_sigprocmask, SIG_BLOCK, &held, &before, sizeof held);
    // A signal that was already pending is the program's, and ours merges with it.
    signal_set pending = 0;
    if ((before & held) != 0) sys::call(SYS_rt_sigpending, &pending, sizeof pending);
    const long result = sys::call(SYS_writev, fd, parts.data(), parts.size());
    if (result == -EPIPE || result == -EFBIG) {
        const signal_set ours = only(result == -EPIPE ? SIGPIPE : SIGXFSZ) & ~pending;
        const timespec at_once{};
        sys::call(SYS_rt_sigtimedwait, &ours, nullptr, &at_once, sizeof ours);
    }
    sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
    return result;
}

bool may_grow_file_to(std::uint64_t size) noexcept {
    rlimit limit{};
    return sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit) == 0 && size <= limit.rlim_cur;
}

}  // namespace usersmc::diag
