#include "preload/io/steady.hpp"

#include <pthread.h>

#include "preload/io/batching.hpp"
#include "preload/io/send_order.hpp"
#include "preload/wait/patience.hpp"

namespace usersmc::io {
namespace {

/// About two microseconds, for which the connection stays locked.
constexpr int looks_for_answer = 96;

bool is_ordinary(const socket_entry& ours, const buffers& bytes, int flags) noexcept {
    constexpr int harmless = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE;
    return (flags & ~harmless) == 0 && bytes.size > 0 && !bytes.has_null && ours.is_involved();
}

bool is_undisturbed(const socket_entry& ours) noexcept {
    return ours.lanes() != nullptr && !ours.wants_review() && !ours.kept_open;
}

/// The first moments of a spin, for a thread that has just asked its peer something.
std::size_t await_answer(socket_entry& ours, io_cursor& into) noexcept {
    const instant now = clock_now();
    const wait_policy::plan plan = this_thread_waits.choose(now, hint_from_peer(ours, sched_getcpu()));
    if (plan.spin == duration{}) return 0;
    const std::size_t count = ours.receive_steadily(into, looks_for_answer);
    if (count > 0) this_thread_waits.finished(plan, now, now, true);
    return count;
}

}  // namespace

bool send_steadily(socket_entry& ours, const buffers& from, int flags) {
    if (!is_ordinary(ours, from, flags)) return false;
    pthread_testcancel();
    const std::lock_guard guard{ours};
    if (!is_undisturbed(ours) || !ours.has_sent || ours.mid_message) return false;
    io_cursor cursor{from.parts, from.size};
    this_thread_sends.before_send(ours);
    if (!ours.send_steadily(cursor)) return false;
    this_thread_batches.sent();
    note_wake(ours);
    return true;
}

long receive_steadily(socket_entry& ours, const buffers& into, int flags) {
    this_thread_batches.before_receive(&ours);
    if (!is_ordinary(ours, into, flags)) return 0;
    pthread_testcancel();
    const std::lock_guard guard{ours};
    if (!is_undisturbed(ours)) return 0;
    const wait_options& options = ours.options();
    if (options.low_water > 1) return 0;
    io_cursor cursor{into.parts, into.size};
    std::size_t count = ours.receive_steadily(cursor, 0);
    if (count == 0 && this_thread_batches.has_just_sent() && !options.non_blocking &&
        (flags & MSG_DONTWAIT) == 0 && !ours.needs_polling()) {
        count = await_answer(ours, cursor);
    }
    if (count == 0) return 0;
    this_thread_batches.received(count, into.size);
    note_wake(ours);
    return static_cast<long>(count);
}

}  // namespace usersmc::io
