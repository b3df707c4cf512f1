#include "preload/io/review.hpp"

#include "core/handshake/control_thread.hpp"
#include "core/handshake/discovery.hpp"
#include "preload/process/escape.hpp"
#include "preload/runtime/signals.hpp"
#include "preload/runtime/vfork.hpp"
#include "preload/table/memberships.hpp"

namespace usersmc::review {
namespace {

using phase = connection::phase;
using diag::reason;

void establish(socket_entry& ours, const flow& ends, bool is_client) noexcept {
    ours.establish(ends, is_client);
    if (ours.stage() == phase::dormant) discovery::classify(ours);
}

void finish_connecting(socket_entry& ours) noexcept {
    const int fd = ours.socket().fd();
    const std::optional<endpoint> peer = endpoint::peer_of(fd);
    const std::optional<endpoint> local = peer ? endpoint::local_of(fd) : std::nullopt;
    if (local) establish(ours, {net_cookie_of(fd), *local, *peer}, true);
}

/// Returns why some set of the socket's will never report its lanes, or none.
reason manage_sets(socket_entry& ours) noexcept {
    reason obstacle = reason::none;
    for_each_set(ours, [&](epoll_set& set) {
        set.manage(ours);
        if (set.obstacle() != reason::none) obstacle = set.obstacle();
    });
    return obstacle;
}

/// Returns whether every set reports the socket's lanes now.
bool clear_sight(socket_entry& ours) noexcept {
    if (const reason obstacle = manage_sets(ours); obstacle != reason::none) {
        escape::socket(ours, obstacle, "an epoll set that holds it is out of our sight");
        return false;
    }
    const std::lock_guard guard{ours};
    if (!ours.has_blind_watcher()) return true;
    if (ours.has_proved_busy() && !ours.has_switched()) {
        ours.report().fell_back(reason::forked, "another process holds an epoll set that it is in");
    }
    return false;
}

void seek(socket_entry& ours) noexcept {
    // Starting a thread takes locks that the interrupted code may hold.
    if (!control_thread::is_running() && (signals::in_handler() || vfork_child::is_running())) return;
    const reason failure = control_thread::start();
    const std::lock_guard guard{ours};
    if (ours.stage() != phase::dormant || !ours.may_use_lanes()) return;
    if (failure == reason::none) {
        ours.start_seeking();
    } else {
        ours.decline(failure, "the control thread could not be started");
    }
}

}  // namespace

void connected(socket_entry& ours) noexcept {
    {
        const std::lock_guard guard{ours};
        if (ours.stage() != phase::unconnected && ours.stage() != phase::connecting) return;
        ours.start_connecting();
    }
    again(ours);
}

void accepted(socket_entry& ours, const flow& ends) noexcept {
    {
        const std::lock_guard guard{ours};
        establish(ours, ends, false);
    }
    again(ours);
}

void again(socket_entry& ours) noexcept {
    std::unique_lock guard{ours};
    if (ours.stage() == phase::connecting) finish_connecting(ours);
    if (ours.stage() < phase::dormant) return;
    ours.resume_report();
    const bool is_free = ours.stage() != phase::finished &&
                         ours.review_holders(ours.sharers().is_shared() ? clock_now() : instant{});
    const bool seeks = is_free && ours.stage() == phase::dormant && discovery::should_seek(ours);
    const bool needs_sight =
        (seeks || (is_free && ours.stage() == phase::joined)) && ours.has_blind_watcher();
    if (ours.stage() != phase::seeking) ours.postpone_review();
    guard.unlock();
    if ((!needs_sight || clear_sight(ours)) && seeks) seek(ours);
}

void joined_set(socket_entry& ours) noexcept {
    {
        const std::lock_guard guard{ours};
        if (ours.is_plain() || !ours.has_blind_watcher()) return;
    }
    if (!clear_sight(ours)) escape::suspend(ours, diag::take_back_cause::escape);
}

}  // namespace usersmc::review
