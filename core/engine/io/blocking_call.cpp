#include "core/engine/io/blocking_call.hpp"

#include <linux/futex.h>

#include "core/engine/io/upgrade_check.hpp"
#include "core/engine/process/descriptors.hpp"
#include "core/engine/wait/poll_wait.hpp"
#include "core/engine/wait/sleep.hpp"
#include "core/engine/wait/spinner.hpp"
#include "core/negotiate/control_thread.hpp"

namespace usersmc::io {

blocking_call::unlocked::unlocked(socket_entry& ours) noexcept : ours_{ours} {
    note_wake(ours_);
    ++ours_.sleepers;
    ours_.unlock();
}

blocking_call::unlocked::~unlocked() {
    ours_.lock();
    --ours_.sleepers;
}

blocking_call::blocking_call(socket_entry& ours, int fd, direction which, int flags)
    : ours_{ours}, fd_{fd}, which_{which}, flags_{flags} {
    front_end::test_cancellation();
    ours_.lock();
    if (which == direction::receive) ours_.guard_against_marker();
    if (ours_.upgrade().is_check_due()) review();
}

blocking_call::~blocking_call() {
    note_wake(ours_);
    if (ours_.kept_open) descriptors::close_if_abandoned(ours_);
    ours_.unlock();
}

void blocking_call::review() {
    const unlocked meanwhile{ours_};
    upgrade_check::again(ours_);
}

void blocking_call::poll_fabrics() noexcept {
    const unlocked meanwhile{ours_};
    control_thread::poll_fabrics(false);
}

bool blocking_call::may_block() noexcept {
    return (flags_ & MSG_DONTWAIT) == 0 && !ours_.options().non_blocking;
}

instant blocking_call::deadline() noexcept {
    if (!deadline_) {
        const wait_options& options = ours_.options();
        const duration limit = which_ == direction::send ? options.send_timeout : options.receive_timeout;
        deadline_ = limit == duration{} ? never : clock_now() + limit;
    }
    return *deadline_;
}

std::optional<verdict> blocking_call::wait(std::size_t at_least) {
    if (!may_block()) return fail(EAGAIN);
    const instant limit = deadline();
    long result = 0;
    {
        const unlocked meanwhile{ours_};
        result = wait_for(ours_, which_ == direction::send ? POLLOUT : POLLIN, at_least, limit);
    }
    return after_sleep(result);
}

std::optional<verdict> blocking_call::wait_for_other(int fd, short wanted) {
    pollfd other{fd, wanted, 0};
    long result = 0;
    {
        const unlocked meanwhile{ours_};
        result = sleep::in_poll({&other, 1}, never, nullptr);
    }
    return after_sleep(result == 0 ? 1 : result);
}

std::optional<verdict> blocking_call::wait_on(std::atomic<std::uint32_t>& word, std::uint32_t seen) {
    const instant limit = deadline();
    const long result = while_unlocked([&] { return sleep::on_futex(word, seen, limit); });
    return after_sleep(result == -EINTR ? result : clock_now() < limit ? 1 : 0);
}

bool blocking_call::await_change(instant limit) {
    struct change final : watcher {
        explicit change(connection& watched) noexcept : ours{watched} { ours.watchers().add(*this); }
        ~change() { ours.watchers().remove(*this); }
        void wake() noexcept override {
            if (has_come.exchange(1) == 0) sys::call(SYS_futex, &has_come, FUTEX_WAKE, 1);
        }
        connection& ours;
        std::atomic<std::uint32_t> has_come{0};  // Set once.
    } awaited{ours_};
    ours_.arm(events::writable, control_bell);
    if (ours_.open_sending()) return true;
    return while_unlocked([&] { return sleep::on_futex(awaited.has_come, 0, limit); }) != -EINTR;
}

std::optional<verdict> blocking_call::pause(duration time) {
    if (!may_block() || clock_now() >= deadline()) return fail(EAGAIN);
    return after_sleep(nap(time) ? 1 : -EINTR);
}

bool blocking_call::nap(duration time) {
    const unlocked meanwhile{ours_};
    return sleep::briefly(time) != -EINTR;
}

std::optional<verdict> blocking_call::after_sleep(long result) noexcept {
    // An interruption with no signal held back is one of libc's own, which restart calls.
    if (result > 0 || (result == -EINTR && !own_thread.signals.interrupted)) return std::nullopt;
    const bool restarts =
        result == -EINTR && moved == 0 && !own_thread.signals.forbids_restart && deadline() == never;
    return restarts ? verdict{verdict::step::restart}
                    : fail(result == 0 ? EAGAIN : static_cast<int>(-result));
}

verdict blocking_call::fail(int error) noexcept {
    if (moved == 0) return {verdict::step::done, -error};
    if (is_connection_error(error)) ours_.keep_error(error);
    return done();
}

verdict blocking_call::hand_to_kernel() noexcept {
    if (!keeps_its_number()) return fail(EBADF);
    ours_.enter_kernel(which_);
    return {verdict::step::to_kernel};
}

}  // namespace usersmc::io
