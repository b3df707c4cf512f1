#include "core/engine/process/loans.hpp"

#include "core/engine/process/escape.hpp"
#include "core/engine/table/memberships.hpp"
#include "core/engine/vfork.hpp"
#include "core/negotiate/discovery.hpp"
#include "core/negotiate/lookout.hpp"
#include "core/socket/custody.hpp"

namespace usersmc::loans {
namespace {

/// With the set locked, which keeps it from being lent again meanwhile.
void try_reclaim(epoll_set& ours) noexcept {
    // A search reads about every process, so it gets a small share of the time.
    constexpr int share = 200;
    const lookout* const eyes = process_lookout.load();
    const instant now = clock_now();
    if (eyes == nullptr || now < ours.next_search || !ours.sharers().may_reclaim(now)) return;
    if (!eyes->is_set_held_elsewhere(ours.fd(), ours.made_at)) ours.reclaim();
    ours.next_search = now + (clock_now() - now) * share;
}

bool is_ours_alone(socket_entry& ours) noexcept {
    return ours.is_lent() && ours.is<state::finished>() && ours.aliases > 0 && !is_out_of_sight(ours) &&
           !ours.fate.is_active() && !ours.is_remote && !ours.expects_marker &&
           ours.sharers.may_reclaim(clock_now()) &&
           custody{ours.socket.fd(), ours.sharers}.others() == custody::company::none;
}

}  // namespace

bool is_out_of_sight(const socket_entry& ours) noexcept {
    const auto is_alias = [&](int fd) { return table.find(fd) == &ours; };
    return ours.may_be_in_stdio || ours.vfork_copy.pid != 0 || stdio_passage::is_open() ||
           is_alias(STDIN_FILENO) || is_alias(STDOUT_FILENO) || is_alias(STDERR_FILENO);
}

void try_reclaim(socket_entry& ours) noexcept {
    if (vfork_child::is_running() || escape::ban() != diag::reason::none) return;
    std::unique_lock guard{ours};
    if (!is_ours_alone(ours)) return;
    if (!ours.memberships.empty()) {
        const bool is_worth_a_search = ours.upgrade.has_proved_busy();
        guard.unlock();
        bool is_watched = true;
        for_each_set(ours, [&](epoll_set& set) {
            if (set.obstacle() != diag::reason::none && is_worth_a_search) try_reclaim(set);
            is_watched = is_watched && set.obstacle() == diag::reason::none;
        });
        guard.lock();
        if (!is_watched || !is_ours_alone(ours)) return;
    }
    // We may not have seen a shutdown.
    if (!ours.socket.can_send() || ours.socket.events(POLLRDHUP) != 0) return;
    ours.on(event::reclaimed{});
    discovery::take_back_refusal(ours);
    discovery::classify(ours);
}

}  // namespace usersmc::loans
