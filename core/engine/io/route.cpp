#include "core/engine/io/route.hpp"

#include "base/sys.hpp"
#include "core/engine/io/send_order.hpp"

namespace usersmc::io {

bool kernel_visit::finish(long result) {
    const entry stay;
    const ref<socket_entry> ours = std::move(ours_);
    const std::lock_guard guard{*ours};
    const bool is_consumed = result > 0 && (asked_.flags & MSG_PEEK) == 0;
    const std::size_t count = is_consumed ? static_cast<std::size_t>(result) : 0;
    ours->leave_kernel(asked_.which, count, count < asked_.size);
    const io_cursor bytes{asked_.parts, count};
    if (asked_.which == direction::send || (result > 0 && !is_consumed)) kernel_pace::stir();
    if (asked_.which == direction::send) {
        own_thread.sends.used_kernel(ours->socket().fd());
        ours->report().capture_sent(bytes, count);
    } else if ((asked_.flags & MSG_TRUNC) == 0) {
        ours->report().capture_received(bytes, count);
    }
    // An EPIPE has raised its signal already.
    const bool is_an_end = result == -ECONNRESET || (result == 0 && asked_.size > 0);
    return !is_an_end || !ours->masks_ending();
}

bool is_connection_error(int error) noexcept {
    constexpr std::array errors{ECONNRESET, ETIMEDOUT,   ECONNABORTED, ECONNREFUSED, EHOSTUNREACH,
                                EHOSTDOWN,  ENETUNREACH, ENONET,       EACCES,       EPROTO};
    return std::ranges::find(errors, error) != errors.end();
}

void keep_error_for_next_call(int fd, int error) {
    if (!is_connection_error(error)) return;
    const entry stay;
    if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
        const std::lock_guard guard{*ours};
        ours->keep_error(error);
    }
}

void raise_broken_pipe() noexcept {
    siginfo_t info{};
    info.si_signo = SIGPIPE;
    info.si_code = SI_USER;
    info.si_pid = sys::getpid();
    info.si_uid = static_cast<uid_t>(sys::call(SYS_getuid));
    sys::call(SYS_rt_tgsigqueueinfo, info.si_pid, sys::call(SYS_gettid), SIGPIPE, &info);
}

}  // namespace usersmc::io
