#include "core/diag/log.hpp"
#include "core/socket/af_smc_stream.hpp"
#include "core/socket/clc_phase.hpp"
#include "core/socket/connection.hpp"

namespace usersmc {
namespace {

using diag::reason;
using phase = connection::phase;
using ending_in = inband::verdict::outcome;

constinit diag::rate_limiter resets;

}  // namespace

bool inband_state::start_clc_phase(bool kernel_peer) noexcept {
    clc_.reset(new (std::nothrow) clc_phase{ours_.socket_, kernel_peer, clock_now()});
    is_remote_ = true;
    ours_.upgrade_.met_in_band();
    ours_.enter(phase::seeking);
    if (!clc_) reset(reason::memory, "none for the CLC exchange");
    return clc_ != nullptr;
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
    if (!clc_->talk.result()) {
        clc_->detail = clc_phase::detail_text::of(detail);
        clc_->talk.withdraw(why);
    }
    follow_clc();
    // The lanes were agreed, but are not in use yet.
    if (clc_ && !clc_->is_released && !clc_->is_kernel && release_early_bytes()) {
        end_clc_phase();
        stay_on_tcp(why, detail);
    }
}

void inband_state::follow_clc() noexcept {
    clc_->read(clock_now(), ours_.holders_.is_shared());
    const std::optional<inband::verdict> verdict = clc_->talk.result();
    if (!verdict || (verdict->result == ending_in::lanes && !clc_->is_released)) {
        if (verdict || clc_->turn) ours_.request_service();
        return;
    }
    const auto theirs = static_cast<reason>(verdict->peer_code);
    const auto detail = verdict->why == reason::peer_declined
                            ? clc_phase::detail_text::of(diag::name_of(theirs))
                        : verdict->detail.empty() ? clc_->detail
                                                  : clc_phase::detail_text::of(verdict->detail);
    if (verdict->result == ending_in::reset) return reset(verdict->why, detail.view());
    const bool is_news = !clc_->is_released;
    if (is_news && !release_early_bytes()) return;
    if (!clc_->talk.is_listening()) end_clc_phase();
    if (is_news && verdict->result == ending_in::same_host && ours_.pinned_for_ == reason::none) {
        is_remote_ = false;
        ours_.start_seeking();
    } else if (is_news) {
        stay_on_tcp(verdict->why, detail.view(), verdict->peer_code);
    }
}

/// Sends what the program has sent so far. False if that cost the connection.
bool inband_state::release_early_bytes() noexcept {
    kernel_socket& socket = ours_.socket_;
    clc_->is_released = true;
    io_cursor early = clc_->take_kept();
    const std::size_t count = early.left();
    clc_->program_has_sent = count > 0;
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

void inband_state::end_clc_phase() noexcept {
    clc_.reset();
    if (ours_.shut_receive_ && !lane_) ours_.socket_.shut_down(SHUT_RD);
    ours_.wake();
    ours_.request_service();
}

void inband_state::join(std::unique_ptr<channel> lanes, std::uint32_t link_group) noexcept {
    if (release_early_bytes()) {
        end_clc_phase();
        ours_.join(std::move(lanes), diag::mode::smcr, link_group);
    } else {
        lanes->detach(false);
        ours_.retired_ = std::move(lanes);
    }
}

void inband_state::join(std::unique_ptr<af_smc_stream> lane, std::uint32_t link_group) noexcept {
    lane_ = std::move(lane);
    ours_.enter(phase::joined);
    ours_.report_.joined(diag::mode::smcr, link_group);
    ours_.note_switch();
    io_cursor early = clc_->take_kept();
    if (early.left() > 0) ours_.report_.sent_on_lane(lane_->stream()->send(early, false).count);
    lane_->stream()->shut_down(ours_.shut_receive_, ours_.shut_send_);
    lane_->follow_options(ours_.socket_.fd());
    ours_.socket_.reset_on_death(false);
    end_clc_phase();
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
    clc_.reset();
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
