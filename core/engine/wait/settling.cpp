#include "core/engine/wait/settling.hpp"

#include "core/engine/wait/change_watch.hpp"

namespace usersmc {
namespace {

/// Code that we cannot see must find no header of ours on the error queue. It could come again until its
/// segment has been acknowledged, which is no event.
std::optional<instant> wait_for_quiet(socket_entry& ours, instant began) noexcept {
    constexpr duration limit = 500ms;
    if (ours.pinned_for == diag::reason::none || ours.identity.is_quiet(ours.socket)) return std::nullopt;
    const instant now = clock_now();
    return now < began + limit ? std::optional{now + deaf_interval} : std::nullopt;
}

}  // namespace

void settle(std::unique_lock<socket_entry>& guard, stream::purpose why, instant began) noexcept {
    socket_entry& ours = *guard.mutex();
    for (std::optional<change_watch> watch;;) {
        std::optional<instant> due = ours.lanes()->settle(why, began);
        if (!due && why == stream::purpose::hand_over) due = wait_for_quiet(ours, began);
        if (!due) return;
        if (!watch) {
            watch.emplace(ours, true);
            continue;
        }
        guard.unlock();
        watch->sleep_firmly(*due);
        guard.lock();
        watch.reset();
    }
}

}  // namespace usersmc
