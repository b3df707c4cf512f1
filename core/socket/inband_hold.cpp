#include "core/diag/log.hpp"
#include "core/socket/connection.hpp"
#include "core/socket/hold.hpp"
#include "core/socket/kernel_lane.hpp"

namespace usersmc {
namespace {

using diag::reason;
using phase = connection::phase;
using ending_in = inband::verdict::outcome;

constinit diag::rate_limiter resets;

}  // namespace

bool inband_state::start_hold(bool kernel_peer) noexcept {
    hold_.reset(new (std::nothrow) hold{ours_.socket_, kernel_peer, clock_now()});
    is_remote_ = true;
    ours_.upgrade_.met_in_band();
    ours_.enter(phase::seeking);
    if (!hold_) reset(reason::memory, "none for the CLC exchange");
    return hold_ != nullptr;
}

void inband_state::stay_on_tcp(reason why, std::string_view detail, std::uint32_t peer_code) noexcept {
    is_remote_ = true;
    // SMC_STRICT does not reset a connection that has merely ended, or is pinned.
    if (why == reason::short_lived || ours_.pinned_for_ != reason::none) {
        if (ours_.pinned_for_ == reason::none) ours_.report_.fell_back(why, detail);
    } else {
        ours_.decline(why, detail, peer_code);
    }
    ours_.enter(phase::finished);
}

void inband_state::withdraw(reason why, std::string_view detail) noexcept {
    if (!hold_->talk.result()) {
        hold_->detail = hold::detail_text::of(detail);
        hold_->talk.withdraw(why);
    }
    follow_hold();
    // The lanes were agreed, but are not in use yet.
    if (hold_ && !hold_->is_released && !hold_->is_kernel && release_hold()) {
        drop_hold();
        stay_on_tcp(why, detail);
    }
}

void inband_state::follow_hold() noexcept {
    hold_->read(clock_now(), ours_.holders_.is_shared());
    const std::optional<inband::verdict> verdict = hold_->talk.result();
    if (!verdict || (verdict->result == ending_in::lanes && !hold_->is_released)) {
        if (verdict || hold_->turn) ours_.request_service();
        return;
    }
    const auto theirs = static_cast<reason>(verdict->peer_code);
    const auto detail = verdict->why == reason::peer_declined ? hold::detail_text::of(diag::name_of(theirs))
                        : verdict->detail.empty()             ? hold_->detail
                                                              : hold::detail_text::of(verdict->detail);
    if (verdict->result == ending_in::reset) return reset(verdict->why, detail.view());
    const bool is_news = !hold_->is_released;
    if (is_news && !release_hold()) return;
    if (!hold_->talk.is_listening()) drop_hold();
    if (is_news && verdict->result == ending_in::same_host && ours_.pinned_for_ == reason::none) {
        is_remote_ = false;
        ours_.start_seeking();
    } else if (is_news) {
        stay_on_tcp(verdict->why, detail.view(), verdict->peer_code);
    }
}

/// Sends what the program has sent so far. False if that cost the connection.
bool inband_state::release_hold() noexcept {
    kernel_socket& socket = ours_.socket_;
    hold_->is_released = true;
    io_cursor early = hold_->take_kept();
    const std::size_t count = early.left();
    hold_->program_has_sent = count > 0;
    if (count > 0 && !socket.flush(early) && socket.can_send()) {
        reset(reason::memory, "the socket did not take the program's first bytes");
        return false;
    }
    ours_.report_.sent_on_tcp(count);
    socket.reset_on_death(false);
    if (ours_.shut_send_) socket.shut_down(SHUT_WR);
    ours_.wake();
    return true;
}

void inband_state::drop_hold() noexcept {
    hold_.reset();
    if (ours_.shut_receive_ && !lane_) ours_.socket_.shut_down(SHUT_RD);
    ours_.wake();
    ours_.request_service();
}

void inband_state::join(std::unique_ptr<channel> lanes, std::uint32_t link_group) noexcept {
    if (release_hold()) {
        drop_hold();
        ours_.join(std::move(lanes), diag::mode::smcr, link_group);
    } else {
        lanes->detach(false);
        ours_.retired_ = std::move(lanes);
    }
}

void inband_state::join(std::unique_ptr<kernel_lane> lane, std::uint32_t link_group) noexcept {
    lane_ = std::move(lane);
    ours_.enter(phase::joined);
    ours_.report_.joined(diag::mode::smcr, link_group);
    ours_.note_switch();
    io_cursor early = hold_->take_kept();
    if (early.left() > 0) ours_.report_.sent_on_lane(lane_->stream()->send(early, false).count);
    lane_->stream()->shut_down(ours_.shut_receive_, ours_.shut_send_);
    lane_->follow_options(ours_.socket_.fd());
    ours_.socket_.reset_on_death(false);
    drop_hold();
    if (ours_.pinned_for_ != reason::none) abort_lane(ours_.pinned_for_);
}

void inband_state::abort_lane(reason why) noexcept {
    lane_->stream()->abort();
    lane_->linger(clock_now());
    reset(why, "the socket must leave its lane, and with a kernel peer there is no way back to TCP");
}

void inband_state::reset(reason why, std::string_view detail) noexcept {
    const flow& ends = ours_.ends_;
    diag::log(resets, diag::level::error, "reset", ends.net, to_text(ends.local), " with ",
              to_text(ends.peer), ": ", diag::name_of(why), ": ", detail);
    if (!lane_) ours_.report_.fell_back(why, detail);
    hold_.reset();
    ours_.socket_.reset_on_death(false);
    ours_.socket_.abort();
    answer_as_reset();
    ours_.wake();
    ours_.request_service();
}

void inband_state::answer_as_reset() noexcept {
    ours_.ending_.expect(ending::kind::reset);
    if (!ours_.ending_.is_active()) ours_.ending_.begin();
    ours_.enter(phase::finished);
}

}  // namespace usersmc
