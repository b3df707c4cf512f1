#include "preload/io/route.hpp"

#include "base/sys.hpp"
#include "preload/io/send_order.hpp"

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
        this_thread_sends.used_kernel(ours->socket().fd());
        ours->report().capture_sent(bytes, count);
    } else if ((asked_.flags & MSG_TRUNC) == 0) {
        ours->report().capture_received(bytes, count);
    }
    // An EPIPE has raised its signal already.
    const bool is_an_end = result == -ECONNRESET || (result == 0 && asked_.size > 0);
    return !is_an_end || !ours->masks_ending();
}

void keep_reset_for_next_call(int fd) {
    if (errno != ECONNRESET) return;
    const entry stay;
    if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
        const std::lock_guard guard{*ours};
        ours->keep_reset();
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
