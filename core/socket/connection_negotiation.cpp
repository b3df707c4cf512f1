#include "core/config/settings.hpp"
#include "core/socket/connection.hpp"
#include "core/socket/hold.hpp"

namespace usersmc {

void connection::postpone_review() noexcept {
    // Both ends see the same traffic, so their next looks come at about the same time.
    constexpr std::uint64_t longest_for_known_peer = 256;
    const std::uint64_t gap = std::max(activity_, busy_activity);
    const bool is_hindered = holders_.is_shared() || (blind_watchers_ > 0 && !hopeless_);
    if (phase_ == phase::finished || (phase_ == phase::joined && !is_hindered)) {
        next_review_ = UINT64_MAX;
    } else if (is_hindered) {
        next_review_ = activity_ + std::clamp<std::uint64_t>(activity_ / 2, 1, longest_for_known_peer);
    } else {
        next_review_ = activity_ + (peer_known_ && !hopeless_ ? std::min(gap, longest_for_known_peer) : gap);
    }
}

bool connection::review_holders(instant now) noexcept {
    if (!holders_.is_shared()) return true;
    forget_options();
    if (holders_.review(now)) return true;
    if (const diag::reason why = holders_.escape_reason(); why != diag::reason::none) {
        pin(why, "in another process that holds the socket");
    } else if (has_proved_busy() && !hopeless_ && !has_switched_) {
        report_.fell_back(diag::reason::forked, "another process holds the socket");
    }
    return false;
}

void connection::count_blind_watcher(int change) noexcept {
    blind_watchers_ += change;
    if (change > 0 && !is_plain()) review_soon();
}

bool connection::may_use_lanes() const noexcept {
    return pinned_for_ == diag::reason::none && !holders_.is_shared() && blind_watchers_ == 0 &&
           !ending_.is_expected() && !writer_is_late_;
}

void connection::start_seeking() noexcept {
    phase_ = phase::seeking;
    hopeless_ = false;
    next_review_ = UINT64_MAX;
    ++search_;
    searched_from_start_ = activity_ == 0;
    if (inband_.meeting() == nullptr) fingerprint_.gather(socket_, ends_);
    request_service();
}

void connection::stop_seeking() noexcept {
    phase_ = phase::dormant;
    postpone_review();
    wake();
    request_service();
}

void connection::join(std::unique_ptr<channel> lanes, diag::mode mode, std::uint32_t link_group) noexcept {
    channel_ = std::move(lanes);
    mode_ = mode;
    joined_at_ = clock_now();
    phase_ = phase::joined;
    peer_known_ = offer_due_ = true;
    report_.joined(mode, link_group);
    postpone_review();
    // On an older connection a thread may sit in a plain poll, so there the reader makes the offer itself.
    if (searched_from_start_) offer_lane();
    wake();
    request_service();
}

void connection::decline(diag::reason why, std::string_view detail, std::uint32_t peer_code) noexcept {
    if (inband_.held() != nullptr && !inband_.held()->is_released) return inband_.withdraw(why, detail);
    report_.fell_back(why, detail, peer_code);
    hopeless_ = true;
    if (phase_ == phase::seeking) stop_seeking();
    postpone_review();
    if (!config::current().strict || has_switched_) return;
    pinned_for_ = why;
    if (channel_) abandon_lanes();
    socket_.abort();
    keep_error(ECONNRESET);
    phase_ = phase::finished;
    postpone_review();
    wake();
}

diag::reason connection::hindrance() const noexcept {
    if (holders_.is_shared() || blind_watchers_ > 0) return diag::reason::forked;
    if (channel_ && channel_->obstacle() != diag::reason::none) return channel_->obstacle();
    if (fingerprint_.is_lacking()) return diag::reason::connection_unproven;
    return peer_known_ || phase_ == phase::seeking ? diag::reason::peer_timed_out : diag::reason::peer_no_smc;
}

bool connection::hopes_for_lane() const noexcept {
    if (pinned_for_ != diag::reason::none || shut_send_ || ending_.is_expected()) return false;
    return phase_ == phase::seeking || phase_ == phase::joined || (phase_ == phase::dormant && !hopeless_);
}

}  // namespace usersmc
