#include "core/socket/connection.hpp"

#include "core/config/settings.hpp"

namespace usersmc {

void connection::enter(phase next) noexcept {
    phase_ = next;
    if (next == phase::connecting) upgrade_.check_at_once();
    if (next == phase::seeking || next == phase::finished) upgrade_.check_never();
}

void connection::start_listening(net_cookie net, const endpoint& local) noexcept {
    enter(phase::listening);
    ends_ = {net, local, {}};
    report_.begin_listening(net, local, socket_.fd());
}

void connection::start_connecting() noexcept {
    enter(phase::connecting);
}

void connection::establish(const flow& ends, bool is_client) noexcept {
    ends_ = ends;
    socket_.set_client(is_client);
    report_.begin(ends, socket_.fd(), is_client);
    reported_ = true;
    if (pinned_for_ == diag::reason::none) {
        enter(phase::dormant);
        upgrade_.check_at_once();
    } else {
        enter(phase::finished);
        report_.fell_back(pinned_for_, "before the connection was made");
    }
}

void connection::pin(diag::reason why, std::string_view detail) noexcept {
    holders_.mark_escaped(why);
    guard_against_marker();
    if (pinned_for_ != diag::reason::none) return;
    pinned_for_ = why;
    inband_.pinned();
    if (phase_ < phase::dormant || phase_ == phase::finished) return;
    resume_report();
    report_.fell_back(why, detail);
    leave_lanes(diag::take_back_cause::escape);
    if (!channel_ && inband_.held() == nullptr) enter(phase::finished);
    upgrade_.check_never();
}

void connection::leave_lanes(diag::take_back_cause cause) noexcept {
    if (inband_.is_active()) inband_.leave_lanes(cause);
    if (phase_ == phase::seeking && inband_.held() == nullptr) stop_seeking();
    if (!channel_) return;
    follow_peer();
    if (!channel_) return;
    channel_->take_back(cause);
    channel_->withdraw();
    lane_moved();
}

bool connection::settle() noexcept {
    // Code that we cannot see must find neither repeated bytes nor a header of ours.
    const bool is_clean =
        finish_consuming() && (pinned_for_ == diag::reason::none || fingerprint_.is_quiet(socket_));
    if (!is_clean) return false;
    if (!channel_) return inband_.settle();
    // A dead writer cannot flush. Its bytes stay ours to read, and any other holder gets its reset.
    if (!channel_->settle()) {
        // Only once its reset has come is it known where the ring takes over from TCP.
        return (channel_->peer() == channel::peer_state::died && socket_.ended()) ||
               (writer_is_late_ && pinned_for_ == diag::reason::none);
    }
    writer_is_late_ = false;
    finish_shutdown();
    if (pinned_for_ != diag::reason::none) leave_group(false);
    return true;
}

void connection::stop_settling() noexcept {
    inband_.stop_settling();
    if (std::exchange(to_consume_, 0) > 0) {
        reset();
    }
    // A shared-memory writer flushes nothing but the program's bytes, however late it does.
    if (!channel_ || mode_ == diag::mode::smcd) return;
    if (pinned_for_ != diag::reason::none) return leave_group(false);
    writer_is_late_ = true;
}

void connection::guard_against_marker() noexcept {
    if (channel_ || !std::exchange(writer_is_late_, false)) return;
    reset();
}

bool connection::shut_down(bool receiving, bool sending) noexcept {
    if (phase_ < phase::dormant) return false;
    if (channel_) follow_peer();
    shut_send_ = shut_send_ || sending;
    shut_receive_ = shut_receive_ || receiving;
    if (sending) close_sending(diag::take_back_cause::shutdown);
    if (channel_ && receiving) channel_->withdraw();
    wake();
    if (!channel_ || !receiving || channel_->is_settled()) return false;
    if (!arrived_at_shutdown_) arrived_at_shutdown_ = received_ + channel_->look_receiving().available;
    channel_->arm(direction::receive, control_bell);
    if (!has_inherited_lane()) request_service();
    return true;
}

void connection::finish_shutdown() noexcept {
    if (!arrived_at_shutdown_ || (channel_ && !channel_->is_settled())) return;
    const std::uint64_t arrived = *std::exchange(arrived_at_shutdown_, std::nullopt);
    socket_.shut_down(SHUT_RD);
    // TCP resets a connection that is sent more bytes after both halves have been shut down.
    if (shut_send_ && mode_ == diag::mode::smcd && received_ + socket_.unread() > arrived + to_consume_) {
        reset();
    }
    wake();
}

/// Returns whether the ring is left with no byte that TCP will not deliver.
bool connection::keep_last_bytes() noexcept {
    if (!channel_ || !channel_->holds_only_copy()) return true;
    // A relative would take them for read.
    if (channel_->has_other_readers()) return false;
    // All or nothing: before the socket has ended, some of a frozen ring could be left behind the kept bytes.
    if (!socket_.ended()) return false;
    last_bytes_.keep(socket_.unread() + config::current().receive_ring, [&](io_cursor& into) {
        for (transfer got; into.left() > 0 && (got = channel_->receive(into, false)).count > 0 &&
                           (got.result == transfer::outcome::lane || got.result == transfer::outcome::tcp);)
            continue;
    });
    return !channel_->holds_only_copy();
}

bool connection::is_ready_to_close(diag::take_back_cause cause) noexcept {
    if (!finish_consuming()) return false;
    if (!channel_) return inband_.is_ready_to_close();
    if (!needs_polling() || channel_->look_receiving().available > 0) return true;
    shut_receive_ = true;
    leave_lanes(cause);
    return !channel_ || channel_->ready_to_close();
}

void connection::close(diag::take_back_cause cause) noexcept {
    finish_consuming();
    const bool is_last_holder = holders_.review(holders_.is_shared() ? clock_now() : instant{});
    if (inband_.is_active()) inband_.close(is_last_holder);
    if (channel_) follow_peer();
    if (channel_) {
        const bool has_unread = channel_->look_receiving().available > 0;
        channel_->take_back(cause);
        const bool resets = is_last_holder && (has_unread || socket_.program_aborts());
        if (resets && mode_ == diag::mode::smcd && pinned_for_ == diag::reason::none) {
            // Before the withdrawal, or the peer's take-back could meet the reset and use up its program's
            // error.
            socket_.abort();
        } else if (resets) {
            socket_.reset_on_close();
        }
        channel_->withdraw();
        leave_group(is_last_holder);
    }
    if (!has_switched_ && !is_last_holder && !upgrade_.is_hopeless() && phase_ != phase::finished &&
        phase_ >= phase::dormant) {
        report_.fell_back(diag::reason::forked, "another process holds the socket");
    }
    if (phase_ == phase::seeking) request_service();
    enter(phase::finished);
    report_.end();
    last_bytes_.drop();
    holders_.leave();
}

void connection::leave_group(bool closing) noexcept {
    const diag::reason why = channel_->obstacle();
    if (why != diag::reason::none && !has_switched_) {
        report_.fell_back(why, "no lane could be opened");
    } else if (why == diag::reason::no_active_link && !closing && may_use_lanes() && !socket_.ended()) {
        report_.fell_back(why, "the last link was lost");
    }
    if (!closing && !keep_last_bytes()) ending_.fail(ECONNRESET);
    channel_->detach(closing);
    path_.lane_closed(socket_);
    history_->pace.release();
    const bool was_inherited = has_inherited_lane();
    retired_ = std::move(channel_);
    if (was_inherited) retired_.reset();
    socket_.reset_on_death(false);
    report_.left_group();
    if (!closing) finish_shutdown();
    stalled_ = writer_is_late_ = false;
    const bool may_return =
        pinned_for_ == diag::reason::none && !ending_.is_expected() && !inband_.is_remote();
    enter(may_return ? phase::dormant : phase::finished);
    if (may_return) upgrade_.check_soon();
    wake();
    if (!was_inherited) request_service();
}

void connection::share_with_child(holders::block* spare) noexcept {
    if (phase_ == phase::listening || (pinned_for_ != diag::reason::none && !holders_.is_shared())) return;
    holders_.expect_child(spare);
    leave_lanes(diag::take_back_cause::fork);
    socket_.probe_path(false);
    if (!upgrade_.is_hopeless() && phase_ >= phase::dormant) upgrade_.check_soon();
}

void connection::before_fork() noexcept {
    if (channel_) childs_channel_ = channel_->make_for_child();
    child_would_lose_bytes_ = !childs_channel_ && !has_inherited_lane() && !keep_last_bytes();
}

void connection::forget_parent() noexcept {
    if (child_would_lose_bytes_) ending_.fail(ECONNRESET);
    watchers_.forget_parent();
    queued_.store(false);
    in_kernel_ = {};
    // Their memory is not mapped here, and their destructors would act for the parent.
    if (!has_inherited_lane()) std::ignore = std::exchange(channel_, std::move(childs_channel_)).release();
    if (history_) history_->pace.release();
    arrived_at_shutdown_.reset();
    std::ignore = retired_.release();
    report_.forget();
    reported_ = has_switched_ = stalled_ = false;
    if (phase_ == phase::seeking || phase_ == phase::joined) enter(phase::dormant);
    inband_.forget_parent();
    if (phase_ < phase::dormant) return;
    if (pinned_for_ != diag::reason::none || inband_.is_remote()) enter(phase::finished);
    if (channel_) enter(phase::joined);
    upgrade_.start_over();
}

void connection::resume_report() noexcept {
    if (phase_ < phase::dormant || std::exchange(reported_, true)) return;
    report_.begin(ends_, socket_.fd(), socket_.is_client());
    if (channel_ || last_bytes_.available() > 0) report_.joined(mode_, 0);
    if (phase_ == phase::finished && pinned_for_ != diag::reason::none) {
        report_.fell_back(pinned_for_, "in the parent process");
    }
}

void connection::suspend_report() noexcept {
    if (!std::exchange(reported_, false)) return;
    report_.end();
    upgrade_.check_at_once();
}

}  // namespace usersmc
