#include "core/engine/io/lane_wait.hpp"

#include "core/config/settings.hpp"
#include "core/negotiate/discovery.hpp"

namespace usersmc::io {

bool wait_before_first_send(blocking_call& call, socket_entry& ours) {
    const config::settings& settings = config::current();
    if (!settings.strict && (settings.switching != config::switch_policy::early || !call.may_block()))
        return true;
    if (needs_bytes_first(ours)) return true;
    const instant start = clock_now();
    if (ours.first_send_deadline == never) {
        ours.first_send_deadline = start + (settings.strict ? discovery::strict_wait : discovery::early_wait);
    }
    while (ours.hopes_for_lane() && !needs_bytes_first(ours) && !ours.open_sending()) {
        const instant now = clock_now();
        // A reader takes its offer back after an idle second, and makes another only once bytes come.
        if (ours.has_outlived_first_offer(now)) break;
        if (now >= ours.first_send_deadline) {
            if (settings.strict) ours.decline(ours.hindrance(), "no lane opened within 5 s");
            break;
        }
        // Nothing tells of an acknowledgement, an RDMA offer or another holder's leaving.
        const bool will_be_told = ours.stage() == connection::phase::seeking ||
                                  (ours.may_use_lanes() && ours.lanes() != nullptr && !ours.needs_polling() &&
                                   ours.lanes()->look_sending(false).state == lane_state::closed);
        const duration pause = will_be_told ? 250ms : std::clamp<duration>((now - start) / 8, 20us, 5ms);
        if (!call.await_change(std::min(now + pause, ours.first_send_deadline))) return false;
        if (ours.stage() != connection::phase::seeking) call.review();
    }
    return true;
}

}  // namespace usersmc::io
