#include "core/negotiate/control_plane.hpp"

#include "core/connection/option_wait.hpp"
#include "core/connection/prospects.hpp"
#include "core/control/process_state.hpp"
#include "core/negotiate/announcement.hpp"

namespace usersmc {
namespace {

/// Then sessions and timers get their turn.
constexpr int requests_per_turn = 256;
/// A program mostly shows how it uses a connection at once. Later it can be kept waiting for two patrols.
constexpr duration first_patrol = 2ms;
constexpr duration steady_patrol = 100ms;
constexpr duration suspicion_interval = 1s;
constexpr duration device_poll = 200us;
/// About a hundred times what a patrol spends on one.
constexpr duration patrol_per_connection = 50us;

void look_out(lookout::depth how) noexcept {
    if (const lookout* installed = process_lookout.load()) installed->look(how);
}

void rest_lookout() noexcept {
    if (const lookout* installed = process_lookout.load()) installed->rest();
}

ref<connection> next_request() noexcept {
    return ref<connection>::adopt(static_cast<connection*>(service_queue::pop().release()));
}

void drop_from_control_plane(connection& ours) noexcept {
    std::unique_ptr<stream> retired;
    const std::lock_guard guard{ours};
    if (ours.current_stream().is_served || ours.is<state::in_clc>())
        ours.lanes()->notify({notice::kind::control_plane_ends});
    if (ours.is<state::seeking>()) ours.on(event::came_to_rest{});
    retired = std::move(ours.retired);
}

bool is_settled(connection& ours, instant began) noexcept {
    const std::lock_guard guard{ours};
    return !ours.current_stream().needs_polling() || !ours.lanes()->settle(stream::purpose::hand_over, began);
}

}  // namespace

control_plane::control_plane(const std::atomic<bool>& stop)
    : stop_{stop},
      rendezvous_{loop_, fabrics_, [this] { follow_off_switch(); }},
      fabrics_{loop_, rendezvous_},
      timer_{loop_, [this] { on_timer(); }},
      patrol_{loop_, [this] { on_patrol(); }},
      bell_{loop_, bells::descriptor(control_bell), [this] { on_bell(); }} {}

control_plane::~control_plane() {
    rendezvous_.drop_exchanges();
    inband_.drop_all();
    recalls_.drop_all();
    for (const auto& [ours, entry] : connections_) {
        const std::lock_guard guard{*ours};
        ++ours->lane_bars;
        if (ours->current_stream().needs_polling())
            ours->lanes()->leave(diag::take_back_cause::link_lost, true);
    }
    const instant began = clock_now();
    for (const auto& [ours, entry] : connections_) {
        // An RDMA lane cannot outlive its device, for which there is no thread to take interrupts now.
        for (const timespec pause = to_timespec(device_poll); !is_settled(*ours, began); poll(true))
            sys::call(SYS_nanosleep, &pause, nullptr);
        drop_from_control_plane(*ours);
        const std::lock_guard guard{*ours};
        --ours->lane_bars;
    }
    while (const ref<connection> waiting = next_request()) drop_from_control_plane(*waiting);
}

void control_plane::run() {
    struct life_owner {
        fabric_set& fabrics;
        ~life_owner() {
            if (fabric* verbs = fabrics.rdma_in_use()) verbs->rest();
            fabrics.shared_memory().life().give_up();
            rest_lookout();
        }
    } const owner{fabrics_};
    fabrics_.shared_memory().life().own();
    if (fabric* verbs = rdma_in_use(); verbs != nullptr && !verbs->resume())
        throw setup_failure{diag::reason::no_control_thread, "none for the interrupts of RDMA devices"};
    follow_off_switch();
    loop_.defer([this] { on_bell(); });
    loop_.run();
}

void control_plane::on_bell() {
    bells::silence(control_bell);
    if (stop_.load()) return loop_.stop();
    fabrics_.shared_memory().serve();
    for (int i = 0; i < requests_per_turn; ++i) {
        const ref<connection> wanting = next_request();
        if (!wanting) return;
        serve(*wanting);
    }
    bells::ring(control_bell);
}

void control_plane::follow_off_switch() {
    if (const bool is_off = diag::off_switch::refresh(); std::exchange(is_switched_off_, is_off) == is_off)
        return;
    for (const auto& [ours, served] : connections_) ours->request_service();
}

void control_plane::on_timer() {
    const instant now = clock_now();
    this_process->timed_connections = agenda_.size();
    while (!agenda_.empty() && agenda_.begin()->first <= now) {
        const ref<connection> due{*agenda_.begin()->second};
        serve(*due);
    }
    if (!agenda_.empty()) timer_.expire_at(agenda_.begin()->first);
}

void control_plane::serve(connection& ours) {
    std::unique_lock guard{ours};
    if (ours.as<option_wait>() != nullptr) announcement::finish_connecting_alone(ours);
    std::unique_ptr<stream> spent;
    const instant due = ours.serve(clock_now(), spent);
    const bool is_involved = ours.is<state::seeking>() || ours.current_stream().is_served ||
                             ours.current_stream().needs_polling() || ours.retired;
    guard.unlock();
    spent.reset();
    if (is_involved && !connections_.contains(&ours)) {
        start_patrol(lookout::depth::thorough);
    } else if (due != never && patrol_.deadline() == never) {
        start_patrol(lookout::depth::routine);
    }
    schedule(ours, is_involved, due);
    inband_.follow(ours);
    recalls_.follow(ours);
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
            std::exchange(served.received, ours->total_received) == ours->total_received;
        if (!found && (stands_still || any_counts) && ours->is<state::joined>() &&
            !prospects::is_in_band(*ours))
            found = ours->lanes()->status(false).receiving.available > 0;
    }
    if (found) last_suspicion_ = now;
    return found;
}

}  // namespace usersmc
