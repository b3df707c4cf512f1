#include "core/handshake/control_plane.hpp"

#include "core/handshake/announcement.hpp"
#include "core/socket/service_queue.hpp"
#include "core/socket/settling.hpp"

namespace usersmc {
namespace {

/// Then sessions and timers get their turn.
constexpr int requests_per_turn = 256;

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
        ~life_owner() { sign.give_up(); }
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
    connections_[&ours] = {ref{ours}, due};
    if (due == never) return;
    agenda_.emplace(due, &ours);
    if (due < timer_.deadline()) timer_.expire_at(due);
}

}  // namespace usersmc
