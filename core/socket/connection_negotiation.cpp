#include <new>

#include "core/config/settings.hpp"
#include "core/socket/clc_phase.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {

void connection::postpone_upgrade_check() noexcept {
    if (phase_ == phase::finished) return upgrade_.check_never();
    upgrade_.postpone_check(phase_ == phase::joined, holders_.is_shared());
}

bool connection::recount_holders(instant now) noexcept {
    if (!holders_.is_shared()) return true;
    forget_options();
    if (holders_.review(now)) return true;
    if (const diag::reason why = holders_.escape_reason(); why != diag::reason::none) {
        pin(why, "in another process that holds the socket");
    } else if (upgrade_.has_proved_busy() && !upgrade_.is_hopeless() && !has_switched_) {
        report_.fell_back(diag::reason::forked, "another process holds the socket");
    }
    return false;
}

void connection::count_blind_watcher(int change) noexcept {
    upgrade_.count_blind_watcher(change);
    if (change > 0 && !is_plain()) upgrade_.check_soon();
}

bool connection::may_use_lanes() const noexcept {
    return pinned_for_ == diag::reason::none && !holders_.is_shared() && !upgrade_.has_blind_watcher() &&
           !ending_.is_expected() && !writer_is_late_;
}

void connection::start_seeking() noexcept {
    enter(phase::seeking);
    upgrade_.start_search();
    if (inband_.meeting() == nullptr) fingerprint_.gather(socket_, ends_);
    request_service();
}

void connection::stop_seeking() noexcept {
    enter(phase::dormant);
    postpone_upgrade_check();
    wake();
    request_service();
}

void connection::join(std::unique_ptr<channel> lanes, diag::mode mode, std::uint32_t link_group) noexcept {
    if (!history_) history_.reset(new (std::nothrow) lane_history);
    if (!history_) {
        lanes->detach(false);
        retired_ = std::move(lanes);
        return decline(diag::reason::memory, "none for the connection's lanes");
    }
    channel_ = std::move(lanes);
    mode_ = mode;
    history_->joined_at = clock_now();
    enter(phase::joined);
    upgrade_.met_peer();
    offer_due_ = true;
    offer_on_service_ = false;
    report_.joined(mode, link_group);
    postpone_upgrade_check();
    // On an older connection a thread may sit in a plain poll, so there the reader makes the offer itself.
    if (upgrade_.searched_from_start()) offer_lane();
    wake();
    request_service();
}

void connection::decline(diag::reason why, std::string_view detail, std::uint32_t peer_code) noexcept {
    if (inband_.held() != nullptr && !inband_.held()->is_released) return inband_.withdraw(why, detail);
    report_.fell_back(why, detail, peer_code);
    upgrade_.declined();
    if (phase_ == phase::seeking) stop_seeking();
    postpone_upgrade_check();
    if (!config::current().strict || has_switched_) return;
    pinned_for_ = why;
    if (channel_) abandon_lanes();
    reset();
    enter(phase::finished);
    wake();
}

diag::reason connection::hindrance() const noexcept {
    if (holders_.is_shared() || upgrade_.has_blind_watcher()) return diag::reason::forked;
    if (channel_ && channel_->obstacle() != diag::reason::none) return channel_->obstacle();
    if (fingerprint_.is_lacking()) return diag::reason::connection_unproven;
    return upgrade_.knows_peer() || phase_ == phase::seeking ? diag::reason::peer_timed_out
                                                             : diag::reason::peer_no_smc;
}

bool connection::hopes_for_lane() const noexcept {
    if (pinned_for_ != diag::reason::none || shut_send_ || ending_.is_expected()) return false;
    return phase_ == phase::seeking || phase_ == phase::joined ||
           (phase_ == phase::dormant && !upgrade_.is_hopeless());
}

}  // namespace usersmc
