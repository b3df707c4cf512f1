#include "core/negotiate/control_plane.hpp"

#include "core/negotiate/announcement.hpp"
#include "core/socket/service_queue.hpp"
#include "core/socket/settling.hpp"

namespace usersmc {
namespace {

/// Then sessions and timers get their turn.
constexpr int requests_per_turn = 256;
/// A program mostly shows how it uses a connection at once. Later it can be kept waiting for two patrols.
constexpr duration first_patrol = 2ms;
constexpr duration steady_patrol = 100ms;
constexpr duration suspicion_interval = 1s;
/// About a hundred times what a patrol spends on one.
constexpr duration patrol_per_connection = 50us;

void look_out(lookout::depth how) noexcept {
    if (const lookout* installed = process_lookout.load()) installed->look(how);
}

void rest_lookout() noexcept {
    if (const lookout* installed = process_lookout.load()) installed->rest();
}

void drop_from_control_plane(connection& ours) noexcept {
    std::unique_ptr<channel> retired;
    const std::lock_guard guard{ours};
    retired = ours.take_retired();
    ours.abandon_lanes();
    if (!retired) retired = ours.take_retired();
}

}  // namespace

control_plane::control_plane(const std::atomic<bool>& stop)
    : stop_{stop},
      rendezvous_{loop_, fabrics_},
      fabrics_{loop_, rendezvous_},
      timer_{loop_, [this] { on_timer(); }},
      patrol_{loop_, [this] { on_patrol(); }},
      bell_{loop_, bells::descriptor(control_bell), [this] { on_bell(); }} {}

control_plane::~control_plane() {
    rendezvous_.drop_exchanges();
    inband_.drop_all();
    for (const auto& [ours, entry] : connections_) {
        const std::lock_guard guard{*ours};
        ours->count_blind_watcher(+1);
        ours->leave_lanes(diag::take_back_cause::link_lost);
    }
    const settling wait{[this] { poll(true); }};
    for (const auto& [ours, entry] : connections_) {
        wait.for_connection(*ours);
        drop_from_control_plane(*ours);
        const std::lock_guard guard{*ours};
        ours->count_blind_watcher(-1);
    }
    while (const ref<connection> waiting = service_queue::pop()) drop_from_control_plane(*waiting);
}

void control_plane::run() {
    struct life_owner {
        shm::life_sign& sign;
        ~life_owner() {
            sign.give_up();
            rest_lookout();
        }
    } const owner{fabrics_.shared_memory().life()};
    owner.sign.own();
    loop_.defer([this] { on_bell(); });
    loop_.run();
}

void control_plane::on_bell() {
    bells::silence(control_bell);
    if (stop_.load()) return loop_.stop();
    fabrics_.shared_memory().serve();
    for (int i = 0; i < requests_per_turn; ++i) {
        const ref<connection> wanting = service_queue::pop();
        if (!wanting) return;
        serve(*wanting);
    }
    bells::ring(control_bell);
}

void control_plane::on_timer() {
    const instant now = clock_now();
    while (!agenda_.empty() && agenda_.begin()->first <= now) {
        const ref<connection> due{*agenda_.begin()->second};
        serve(*due);
    }
    if (!agenda_.empty()) timer_.expire_at(agenda_.begin()->first);
}

void control_plane::serve(connection& ours) {
    std::unique_lock guard{ours};
    if (ours.inband().awaits_option()) announcement::finish_connecting_alone(ours);
    const instant due = ours.serve(clock_now());
    std::unique_ptr<channel> retired = ours.take_retired();
    const bool is_involved =
        ours.stage() == connection::phase::seeking || ours.lanes() != nullptr || ours.inband().is_active();
    guard.unlock();
    retired.reset();
    if (is_involved && !connections_.contains(&ours)) {
        start_patrol(lookout::depth::thorough);
    } else if (due != never && patrol_.deadline() == never) {
        start_patrol(lookout::depth::routine);
    }
    schedule(ours, is_involved, due);
    inband_.follow(ours);
    rendezvous_.follow(ours);
}

void control_plane::schedule(connection& ours, bool is_involved, instant due) {
    if (const auto known = connections_.find(&ours); known != connections_.end()) {
        agenda_.erase({known->second.due, &ours});
    }
    if (!is_involved) {
        connections_.erase(&ours);
        return;
    }
    served_connection& served = connections_[&ours];
    served.owner = ref{ours};
    served.due = due;
    if (due == never) return;
    agenda_.emplace(due, &ours);
    if (due < timer_.deadline()) timer_.expire_at(due);
}

void control_plane::start_patrol(lookout::depth how) {
    look_out(how);
    patrol_interval_ = std::max<duration>(first_patrol, patrol_per_connection * std::ssize(connections_));
    if (const instant due = clock_now() + patrol_interval_; due < patrol_.deadline()) patrol_.expire_at(due);
}

void control_plane::on_patrol() {
    // Only an open lane puts a connection on the agenda for long.
    if (agenda_.empty()) return rest_lookout();
    look_out(has_neglected_lane() ? lookout::depth::thorough : lookout::depth::routine);
    patrol_interval_ = std::max<duration>(std::min(patrol_interval_ * 2, steady_patrol),
                                          patrol_per_connection * std::ssize(connections_));
    patrol_.expire_at(clock_now() + patrol_interval_);
}

/// Whether bytes lie in a lane as if nobody knew of them: it has not been read since the last patrol. A
/// reader that finds them only when its wait times out does read, so now and then any unread bytes count.
bool control_plane::has_neglected_lane() {
    const instant now = clock_now();
    const bool any_counts = now - last_suspicion_ > suspicion_interval;
    bool found = false;
    for (auto& [ours, served] : connections_) {
        if (served.due == never) continue;
        // One that is locked is in use.
        const std::unique_lock guard{*ours, std::try_to_lock};
        if (!guard) continue;
        const bool stands_still =
            std::exchange(served.received, ours->total_received()) == ours->total_received();
        if (!found && (stands_still || any_counts) && ours->lanes() != nullptr)
            found = ours->lanes()->look_receiving().available > 0;
    }
    if (found) last_suspicion_ = now;
    return found;
}

}  // namespace usersmc
