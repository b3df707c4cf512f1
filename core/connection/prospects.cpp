#include "core/connection/prospects.hpp"

#include "core/config/settings.hpp"
#include "core/connection/clc_phase.hpp"

namespace usersmc::prospects {

using diag::reason;

void postpone_upgrade_check(connection& ours) noexcept {
    if (ours.is<state::finished>() && !ours.is_lent()) return ours.upgrade.check_never();
    if (ours.is<state::dormant>() && ours.is_remote) return ours.upgrade.check_often();
    ours.upgrade.postpone_check(ours.is<state::joined>(),
                                ours.sharers.is_shared() || ours.lane_bars > 0 || ours.is_lent());
}

bool recount_holders(connection& ours) noexcept {
    if (!ours.sharers.is_shared()) return true;
    ours.forget_options();
    if (ours.sharers.review(clock_now())) return true;
    if (const reason why = ours.sharers.escape_reason(); why != reason::none) {
        ours.on(event::pinned{why, "in another process that holds the socket", true});
    } else if (ours.upgrade.has_proved_busy() && !ours.upgrade.is_hopeless() && !ours.has_switched) {
        ours.report.fell_back(reason::forked, "another process holds the socket");
    }
    return false;
}

void count_blind_watcher(connection& ours, int change) noexcept {
    ours.upgrade.count_blind_watcher(change);
    if (change > 0 && !ours.is_plain()) ours.upgrade.check_soon();
}

bool hopes_for_lane(connection& ours) noexcept {
    if (ours.pinned_for != reason::none || ours.outgoing.is_shut_down || ours.fate.is_active()) return false;
    if (const clc_phase* clc = ours.as<clc_phase>()) return !clc->is_released();
    if (diag::off_switch::is_off()) return false;
    return ours.is<state::seeking>() || ours.is<state::joined>() ||
           (ours.is<state::dormant>() && !ours.upgrade.is_hopeless());
}

reason hindrance(connection& ours) noexcept {
    if (ours.sharers.is_shared() || ours.upgrade.has_blind_watcher()) return reason::forked;
    if (const reason why = ours.lanes()->status(false).obstacle; why != reason::none) return why;
    if (ours.identity.is_lacking()) return reason::connection_unproven;
    return ours.upgrade.knows_peer() || ours.is<state::seeking>() ? reason::peer_timed_out
                                                                  : reason::peer_no_smc;
}

bool has_no_way_back(connection& ours) noexcept {
    if (const clc_phase* clc = ours.as<clc_phase>()) return clc->is_kernel && !clc->is_released();
    const stream::kind what = ours.current_stream().what;
    return what == stream::kind::af_smc ||
           (what == stream::kind::option_wait && config::current().kernel_peers);
}

bool is_in_band(const connection& ours) noexcept {
    return ours.current_stream().needs_polling() && ours.current_stream().what != stream::kind::smcr;
}

}  // namespace usersmc::prospects
