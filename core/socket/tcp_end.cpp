#include "core/socket/tcp_end.hpp"

#include "core/config/settings.hpp"
#include "core/control/process_state.hpp"
#include "core/diag/log.hpp"
#include "core/socket/custody.hpp"

namespace usersmc {

bool tcp_end::may_use_lanes() const noexcept {
    return pinned_for == diag::reason::none && !sharers.is_shared() && !upgrade.has_blind_watcher() &&
           !fate.is_active() && !expects_marker && lane_bars == 0 && !this_process->is_about_to_fork.load();
}

void tcp_end::read_options() noexcept {
    options_ = socket.read_wait_options(options_.non_blocking);
}

void tcp_end::forget_options(std::optional<bool> non_blocking) noexcept {
    options_.is_known = false;
    options_.non_blocking = non_blocking.value_or(options_.non_blocking);
}

duration tcp_end::lane_silence(direction which, std::size_t unread, instant now) noexcept {
    const std::uint64_t count = account(which).on_lane + unread;
    const duration age = account(which).last_on_lane.age(count, now);
    return count == 0 ? duration::max() : age;
}

void tcp_end::resume_report(bool is_on_lanes) noexcept {
    if (std::exchange(is_reported, true)) return;
    report.begin(ends, socket.fd(), socket.is_client(), true);
    if (is_on_lanes) report.joined(diag::mode::smcd, 0);
    if (pinned_for != diag::reason::none) report.fell_back(pinned_for, "in an earlier holder");
}

void tcp_end::end_report(bool is_last_holder) noexcept {
    // A child cannot always tell that it is the last, since a sibling may be in the making.
    const bool is_its_user = !has_forked && !upgrade.is_unused();
    bool decides = is_last_holder || is_its_user || has_switched || upgrade.has_proved_busy() ||
                   pinned_for != diag::reason::none;
    const bool may_pass_on = pinned_for == diag::reason::none || is_lent();
    if (const auto others = may_pass_on ? custody{socket.fd(), sharers}.others() : custody::company::none;
        others != custody::company::none) {
        decides = others == custody::company::heir_to_come && upgrade.has_proved_busy() && !has_switched;
    }
    const bool counts = decides && !sharers.has_mark(holders::outcome_counted);
    if (counts && is_reported) sharers.set_mark(holders::outcome_counted, true);
    report.end(counts);
}

void tcp_end::suspend_report() noexcept {
    if (!is_reported) return;
    end_report(!sharers.is_shared());
    is_reported = false;
    upgrade.check_at_once();
}

void tcp_end::decline(diag::reason why, std::string_view detail, std::uint32_t peer_code) noexcept {
    report.fell_back(why, detail, peer_code);
    upgrade.declined();
    const bool is_switched_off =
        why == diag::reason::switched_off || peer_code == diag::code_of(diag::reason::switched_off);
    if (!config::current().strict || has_switched || is_switched_off) return;
    pinned_for = why;
    sharers.set_mark(holders::lost, true);
    reset();
}

void tcp_end::decline_remote(diag::reason why, std::string_view detail, std::uint32_t peer_code) noexcept {
    is_remote = true;
    // SMC_STRICT does not reset a connection that is pinned, or has merely ended.
    if (pinned_for != diag::reason::none) return;
    if (why == diag::reason::short_lived) return report.fell_back(why, detail);
    decline(why, detail, peer_code);
}

diag::reason tcp_end::reason_to_leave(diag::take_back_cause cause) const noexcept {
    if (pinned_for != diag::reason::none) return pinned_for;
    if (cause == diag::take_back_cause::fork) return diag::reason::forked;
    return cause == diag::take_back_cause::link_lost ? diag::reason::no_control_thread
                                                     : diag::reason::nested_epoll;
}

void tcp_end::reset() noexcept {
    socket.abort();
    fate.fail(ECONNRESET);
    wake();
}

void tcp_end::log_reset(std::string_view why, std::string_view detail) const noexcept {
    static constinit diag::rate_limiter limit;
    diag::log(limit, diag::level::error, "reset", ends.net, to_text(ends.local), " with ", to_text(ends.peer),
              ": ", why, ": ", detail);
}

}  // namespace usersmc
