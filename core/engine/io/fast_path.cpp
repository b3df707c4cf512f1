#include "core/engine/io/fast_path.hpp"

#include "core/engine/io/batching.hpp"
#include "core/engine/io/send_order.hpp"
#include "core/engine/wait/spinner.hpp"

namespace usersmc::io {
namespace {

/// About two microseconds, for which the connection stays locked.
constexpr int looks_for_answer = 96;

bool is_ordinary(const socket_entry& ours, const buffers& bytes, int flags) noexcept {
    constexpr int harmless = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE;
    return (flags & ~harmless) == 0 && bytes.size > 0 && !bytes.has_null && ours.is_involved();
}

bool is_undisturbed(const socket_entry& ours) noexcept {
    return ours.lanes() != nullptr && !ours.upgrade().is_check_due() && !ours.kept_open;
}

/// The first moments of a spin, for a thread that has just asked its peer something.
std::size_t await_answer(socket_entry& ours, io_cursor& into) noexcept {
    const instant now = clock_now();
    const wait_policy::plan plan =
        own_thread.waits.choose(now, hint_from_peer(ours, front_end::current_cpu()));
    if (plan.spin == duration{}) return 0;
    const std::size_t count = ours.receive_fast(into, looks_for_answer);
    if (count > 0) own_thread.waits.finished(plan, now, now, true);
    return count;
}

}  // namespace

bool send_fast(socket_entry& ours, const buffers& from, int flags) {
    if (!is_ordinary(ours, from, flags)) return false;
    front_end::test_cancellation();
    const std::lock_guard guard{ours};
    if (!is_undisturbed(ours) || !ours.has_sent || ours.mid_message) return false;
    io_cursor cursor{from.parts, from.size};
    own_thread.sends.before_send(ours);
    if (!ours.send_fast(cursor)) return false;
    own_thread.batches.sent();
    note_wake(ours);
    return true;
}

long receive_fast(socket_entry& ours, const buffers& into, int flags) {
    own_thread.batches.before_receive(&ours);
    if (!is_ordinary(ours, into, flags)) return 0;
    front_end::test_cancellation();
    const std::lock_guard guard{ours};
    if (!is_undisturbed(ours)) return 0;
    const wait_options& options = ours.options();
    if (options.low_water > 1) return 0;
    io_cursor cursor{into.parts, into.size};
    std::size_t count = ours.receive_fast(cursor, 0);
    if (count == 0 && own_thread.batches.has_just_sent() && !options.non_blocking &&
        (flags & MSG_DONTWAIT) == 0 && !ours.needs_polling()) {
        count = await_answer(ours, cursor);
    }
    if (count == 0) return 0;
    own_thread.batches.received(count, into.size);
    note_wake(ours);
    return static_cast<long>(count);
}

}  // namespace usersmc::io
