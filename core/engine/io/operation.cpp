#include "core/engine/io/operation.hpp"

#include <linux/futex.h>

#include "core/connection/on_tcp.hpp"
#include "core/engine/io/upgrade_check.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/wait/poll_wait.hpp"
#include "core/engine/wait/sleep.hpp"

namespace usersmc::io {
namespace {

constexpr duration look_for_rest = 10ms;

/// Whether the kernel reports `error` once, for the connection, and not for one call.
bool is_connection_error(int error) noexcept {
    constexpr std::array errors{ECONNRESET, ETIMEDOUT,   ECONNABORTED, ECONNREFUSED, EHOSTUNREACH,
                                EHOSTDOWN,  ENETUNREACH, ENONET,       EACCES,       EPROTO};
    return std::ranges::find(errors, error) != errors.end();
}

/// Ends on_tcp::enter_kernel, also when the thread is cancelled.
class kernel_visit {
public:
    kernel_visit(ref<socket_entry> ours, const request& asked) noexcept
        : ours_{std::move(ours)}, asked_{asked} {}
    ~kernel_visit() noexcept(false) {
        if (ours_) finish(-EINTR);
    }
    kernel_visit(const kernel_visit&) = delete;
    kernel_visit& operator=(const kernel_visit&) = delete;

    /// Returns whether `result` stands.
    bool finish(long result) {
        const entry stay;
        const ref<socket_entry> ours = std::move(ours_);
        const std::lock_guard guard{*ours};
        const bool is_consumed = result > 0 && (asked_.flags & MSG_PEEK) == 0;
        const std::size_t count = is_consumed ? static_cast<std::size_t>(result) : 0;
        on_tcp::leave_kernel(*ours, asked_.which, count, count < asked_.size);
        const io_cursor bytes{asked_.parts, count};
        if (asked_.which == direction::send || (result > 0 && !is_consumed)) kernel_pace::stir();
        if (asked_.which == direction::send) {
            own_thread.sends.used_kernel(ours->socket.fd());
            ours->report.capture_sent(bytes, count);
        } else if ((asked_.flags & MSG_TRUNC) == 0) {
            ours->report.capture_received(bytes, count);
        }
        // An EPIPE has raised its signal already.
        const bool is_an_end = result == -ECONNRESET || (result == 0 && asked_.size > 0);
        return !is_an_end || !on_tcp::masks_ending(*ours);
    }

private:
    ref<socket_entry> ours_;
    const request& asked_;
};

}  // namespace

operation::unlocked::unlocked(socket_entry& ours) noexcept : ours_{ours} {
    note_wake(ours_);
    ++ours_.sleepers;
    ours_.unlock();
}

operation::unlocked::~unlocked() {
    ours_.lock();
    --ours_.sleepers;
}

socket_entry* operation::wait_for_lock(int fd, ref<socket_entry>& held) noexcept {
    held = look_up<socket_entry>(fd);
    if (held) held->lock();
    return held.get();
}

void operation::prepare() {
    // Only the parent can drop a marker that is still to come, so a child that wants the stream resets it.
    const bool has_stream = ours.current_stream().what != stream::kind::tcp;
    if (asked_.which == direction::receive && !has_stream && std::exchange(ours.expects_marker, false))
        ours.reset();
    if (ours.upgrade.is_check_due()) check_upgrade();
}

void operation::check_upgrade() {
    while_unlocked([&] { upgrade_check::again(ours); });
}

void operation::clean_up() noexcept {
    give_up_turn();
    hold();
    descriptors::close_if_abandoned(ours);
}

void operation::give_up_turn() noexcept {
    if (!std::exchange(owns_turn_, false)) return;
    ours.mid_message = false;
    if (ours.turn % 2 == 0) return;
    ++ours.turn;
    sys::call(SYS_futex, &ours.turn, FUTEX_WAKE, INT_MAX);
}

instant operation::deadline() noexcept {
    if (deadline_ == instant{}) {
        const wait_options& options = ours.options();
        const duration limit =
            asked_.which == direction::send ? options.send_timeout : options.receive_timeout;
        deadline_ = limit == duration{} ? never : clock_now() + limit;
    }
    return deadline_;
}

step operation::run_on(step last, function_ref<step(operation&)> take_step) {
    std::optional<change_watch> watch;
    for (; last.next >= step::kind::again; last = take_step(*this)) {
        if (last.next == step::kind::again) continue;
        if (const std::optional<step> end = wait(last, watch)) return *end;
    }
    return last;
}

std::optional<step> operation::wait(step asked, std::optional<change_watch>& watch) {
    using kind = step::kind;
    const bool is_for_lane = asked.next == kind::wait_for_lane;
    if (asked.next == kind::wait_to_read || asked.next == kind::wait_to_write) {
        pollfd other{static_cast<int>(asked.value),
                     asked.next == kind::wait_to_read ? short{POLLIN} : short{POLLOUT}, 0};
        const long result = while_unlocked([&] { return sleep::in_poll({&other, 1}, never, nullptr); });
        return after_sleep(result == 0 ? 1 : result);
    }
    if (!is_for_lane && !may_block()) return fail(EAGAIN);
    const instant limit = is_for_lane ? instant{duration{asked.value}} : deadline();
    if (asked.next == kind::wait) {
        watch.reset();
        const unsigned wanted = asked_.which == direction::send ? POLLOUT : POLLIN;
        const auto at_least = static_cast<std::size_t>(std::max(asked.value, 1L));
        // The socket wakes nobody for a rest that is below its low-water mark.
        const bool is_deaf = wanted == POLLIN && moved > 0 && ours.options().low_water > 1;
        const instant until = is_deaf ? std::min(limit, clock_now() + look_for_rest) : limit;
        const long ready = while_unlocked([&] { return wait_for(ours, wanted, at_least, until); });
        return after_sleep(ready == 0 && until < limit ? 1 : ready);
    }
    long result = 0;
    if (asked.next == kind::wait_for_turn) {
        const std::uint32_t seen = ours.turn |= 1;
        result = while_unlocked([&] { return sleep::on_futex(ours.turn, seen, limit); });
    } else if (!watch) {
        // One more step first, since the change may have come before the watch.
        watch.emplace(ours, !is_for_lane);
        return std::nullopt;
    } else {
        result = while_unlocked([&] { return watch->sleep(limit); });
        watch.reset();
    }
    // TCP would not have waited for a lane at all, so there a signal only restarts the call.
    if (is_for_lane) return result == -EINTR ? std::optional{step{kind::restart}} : std::nullopt;
    return after_sleep(result == -EINTR ? result : clock_now() < limit ? 1 : 0);
}

std::optional<step> operation::after_sleep(long result) noexcept {
    // An interruption with no signal held back is one of libc's own, which restart calls.
    if (result > 0 || (result == -EINTR && !own_thread.signals.interrupted)) return std::nullopt;
    const bool restarts =
        result == -EINTR && moved == 0 && !own_thread.signals.forbids_restart && deadline() == never;
    return restarts ? step{step::kind::restart} : fail(result == 0 ? EAGAIN : static_cast<int>(-result));
}

step operation::fail(int error) noexcept {
    if (moved == 0) return {step::kind::done, -error};
    if (is_connection_error(error)) on_tcp::keep_error(ours, error);
    return done();
}

step operation::to_kernel() noexcept {
    if (!keeps_its_number()) return fail(EBADF);
    hold();
    on_tcp::enter_kernel(ours, asked_.which);
    return {step::kind::to_kernel};
}

std::optional<long> operation::visit_kernel(ref<socket_entry> socket, const request& asked,
                                            kernel_call kernel) {
    kernel_visit visit{std::move(socket), asked};
    const long value = kernel();
    return visit.finish(value) ? std::optional{value} : std::nullopt;
}

void operation::raise_broken_pipe() noexcept {
    siginfo_t info{};
    info.si_signo = SIGPIPE;
    info.si_code = SI_USER;
    info.si_pid = sys::getpid();
    info.si_uid = static_cast<uid_t>(sys::call(SYS_getuid));
    sys::call(SYS_rt_tgsigqueueinfo, info.si_pid, sys::call(SYS_gettid), SIGPIPE, &info);
}

void keep_error_for_next_call(int fd, int error) {
    if (!is_connection_error(error)) return;
    const entry stay;
    if (const ref<socket_entry> ours = look_up<socket_entry>(fd)) {
        const std::lock_guard guard{*ours};
        on_tcp::keep_error(*ours, error);
    }
}

}  // namespace usersmc::io
