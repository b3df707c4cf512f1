#include "core/engine/io/upgrade_check.hpp"

#include "core/connection/prospects.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/homecoming.hpp"
#include "core/engine/process/loans.hpp"
#include "core/engine/table/memberships.hpp"
#include "core/engine/vfork.hpp"
#include "core/negotiate/announcement.hpp"
#include "core/negotiate/control_thread.hpp"
#include "core/negotiate/discovery.hpp"
#include "core/negotiate/lookout.hpp"

namespace usersmc::upgrade_check {
namespace {

using diag::reason;

/// Returns whether every set reports the socket's lanes now.
bool sets_report_lanes(socket_entry& ours) noexcept {
    reason obstacle = reason::none;
    bool is_shared = false;
    bool is_lost = false;
    for_each_set(ours, [&](epoll_set& set) {
        set.manage(ours);
        if (set.obstacle() != reason::none) obstacle = set.obstacle();
        is_shared = is_shared || set.sharers().is_shared();
        is_lost = is_lost || set.sharers().is_lost();
    });
    if (obstacle != reason::none) {
        escape::socket(ours, obstacle, "an epoll set that holds it is out of our sight", !is_lost);
        return false;
    }
    const std::lock_guard guard{ours};
    if (!ours.upgrade.has_blind_watcher()) return true;
    if (!ours.upgrade.has_proved_busy() || ours.has_switched) return false;
    // Otherwise it is an armed one-shot, which is taken over when the program arms it again.
    if (is_shared) {
        ours.report.fell_back(reason::forked, "another process holds an epoll set that it is in");
    } else if (hidden_fd::current_allowance().spare <= 0) {
        ours.report.fell_back(reason::no_descriptors, "none for an epoll set that it is in");
    }
    discovery::tell_peer(ours);
    return false;
}

/// Starting a thread takes locks that the interrupted code may hold.
bool may_start_control_thread() noexcept {
    return control_thread::is_running() || !(front_end::in_signal_handler() || vfork_child::is_running());
}

void seek(socket_entry& ours) noexcept {
    if (!may_start_control_thread()) return;
    const reason failure = control_thread::start();
    const std::lock_guard guard{ours};
    if (!ours.is<state::dormant>() || !ours.may_use_lanes()) return;
    if (failure == reason::none) {
        ours.on(event::began_search{});
    } else {
        ours.on(event::declined{failure, "the control thread could not be started"});
        discovery::tell_peer(ours);
    }
}

void go_on_in_band(socket_entry& ours) noexcept {
    joined_set(ours);
    const bool can_serve = may_start_control_thread() && escape::ban() == reason::none &&
                           control_thread::start() == reason::none;
    const std::lock_guard guard{ours};
    if (ours.is_connected()) prospects::postpone_upgrade_check(ours);
    if (can_serve) {
        ours.request_service();
    } else if (ours.is<state::in_clc>()) {
        ours.on(event::declined{reason::no_control_thread, "it could not be started"});
    } else if (ours.is<state::connecting>()) {
        // The program's next call finds out what has come.
        ours.on(event::began_connecting{});
    }
}

}  // namespace

void connected(socket_entry& ours) noexcept {
    {
        const std::lock_guard guard{ours};
        if (!ours.is<state::unconnected>() && !ours.is<state::connecting>()) return;
        if (ours.is<state::unconnected>()) ours.on(event::began_connecting{});
    }
    again(ours);
}

void accepted(socket_entry& ours, const flow& ends) noexcept {
    {
        const std::lock_guard guard{ours};
        announcement::establish(ours, ends, false);
    }
    again(ours);
}

void again(socket_entry& ours) noexcept {
    homecoming::check();
    std::unique_lock guard{ours};
    if (ours.is_lent()) {
        guard.unlock();
        loans::try_reclaim(ours);
        guard.lock();
    }
    if (ours.is<state::connecting>()) announcement::finish_connecting(ours);
    if (prospects::is_in_band(ours)) {
        guard.unlock();
        return go_on_in_band(ours);
    }
    if (!ours.is_connected()) return;
    ours.resume_report(ours.is<state::joined>());
    const bool is_free = !ours.is<state::finished>() && prospects::recount_holders(ours);
    // In a program that has waited unseen, a new connection first gets the time to show whether it is such.
    const bool is_suspect = lookout::has_found_unseen_wait.load() && !ours.upgrade.has_proved_busy();
    const bool seeks = is_free && ours.is<state::dormant>() && discovery::should_seek(ours) && !is_suspect;
    const bool needs_sets =
        (is_free && ours.lane_bars > 0) ||
        ((seeks || (is_free && ours.is<state::joined>())) && ours.upgrade.has_blind_watcher());
    if (!ours.is<state::seeking>()) prospects::postpone_upgrade_check(ours);
    if (!seeks) discovery::tell_peer(ours);
    guard.unlock();
    if ((!needs_sets || sets_report_lanes(ours)) && seeks) seek(ours);
}

void joined_set(socket_entry& ours) noexcept {
    {
        const std::lock_guard guard{ours};
        if (ours.is_plain() || !ours.upgrade.has_blind_watcher()) return;
    }
    if (!sets_report_lanes(ours)) escape::suspend(ours, diag::take_back_cause::escape);
}

}  // namespace usersmc::upgrade_check
