#include "core/negotiate/recalls.hpp"

#include "base/sys.hpp"
#include "core/negotiate/descriptor_budget.hpp"

namespace usersmc {
namespace {

using diag::reason;
using outcome = recall::outcome;

/// In each direction.
constexpr long most_calls = 64;
constexpr duration first_pause = 50ms;
constexpr duration quiet_time = 1s;
/// The first is for a connection that has had lanes, and so is likely to get them again.
constexpr duration longest_pause = 2s;
constexpr duration longest_pause_if_never_joined = 60s;
constexpr std::uint8_t misses_to_report = 4;

}  // namespace

recalls::recalls(reactor& loop, fabric_set& fabrics)
    : loop_{loop},
      fabrics_{fabrics},
      reaper_{loop,
              [this] {
                  calls_.remove_if([](const recall& each) { return each.is_done(); });
                  std::erase_if(quiet_until_,
                                [now = clock_now()](const auto& entry) { return entry.second <= now; });
              }},
      accept_retry_{loop, [this] { watch_ports(); }} {}

void recalls::drop_all() noexcept {
    calls_.clear();
    known_.clear();
}

void recalls::watch_ports() {
    for (std::size_t port = 0; port < ports_.size() && call_port::fd(port) >= 0; ++port) {
        if (!ports_[port]) ports_[port].emplace(loop_, call_port::fd(port), [this, port] { accept(port); });
    }
}

void recalls::accept(std::size_t port) {
    long result = 0;
    hidden_fd socket = hidden_fd::open([&] {
        return result = sys::call(SYS_accept4, call_port::fd(port), nullptr, nullptr,
                                  SOCK_NONBLOCK | SOCK_CLOEXEC);
    });
    recall::owner& home = *this;
    if (socket && has_room(false)) calls_.emplace_back(loop_, fabrics_, home, std::move(socket), nullptr);
    if (result >= 0 || result == -EAGAIN) return;
    // With no descriptor to accept into, the port would stay readable and this thread would spin.
    ports_[port].reset();
    accept_retry_.expire_at(clock_now() + quiet_time);
}

bool recalls::has_room(bool outgoing) const {
    return std::ranges::count(calls_, outgoing, &recall::is_outgoing) < most_calls &&
           descriptor_budget::allows_luxury();
}

recall* recalls::call_of(const connection& ours) {
    const auto found = std::ranges::find_if(
        calls_, [&](const recall& each) { return each.subject() == &ours && !each.is_done(); });
    return found != calls_.end() ? &*found : nullptr;
}

void recalls::follow(connection& ours) {
    std::unique_lock guard{ours};
    if (!ours.may_recall()) return;
    const end_name name{ours.remote->place.name, ours.socket.is_client()};
    const clc::card card = ours.remote->card;
    const bool is_finished = ours.is<state::finished>();
    const bool is_seeking = ours.is<state::seeking>();
    recall* under_way = call_of(ours);
    const bool is_served = under_way != nullptr && under_way->is_wanted();
    guard.unlock();
    watch_ports();
    if (under_way != nullptr && !is_served) under_way->finish(outcome::void_call);
    if (!is_finished) {
        known_.try_emplace(name, ref{ours});
    } else if (find({name.first}, name.second) == &ours) {
        known_.erase(name);
    }
    if (is_seeking && !is_served) call(ours, card);
}

void recalls::call(connection& ours, const clc::card& card) {
    const auto quiet = quiet_until_.find(card.token);
    if (!has_room(true) || (quiet != quiet_until_.end() && clock_now() < quiet->second))
        return rest(ours, outcome::void_call);
    hidden_fd socket = card.port != 0 ? recall::dial(ours.ends, card.port) : hidden_fd{};
    if (!socket) return rest(ours, outcome::missed);
    watch_ports();
    recall::owner& home = *this;
    calls_.emplace_back(loop_, fabrics_, home, std::move(socket), &ours);
}

connection* recalls::find(const clc::meeting& place, bool is_client) {
    const auto found = known_.find({place.name, is_client});
    return found != known_.end() ? found->second.get() : nullptr;
}

bool recalls::admit(connection& ours, const clc::card& caller, instant since) {
    recall* own = call_of(ours);
    std::unique_lock guard{ours};
    // It crossed the call that has succeeded.
    if (since <= ours.remote->joined_at) return false;
    const bool has_peer_moved = std::exchange(ours.remote->card, caller) != caller;
    // Of two calls that cross, the client's goes on.
    if (own != nullptr && (own->is_talking() || (ours.socket.is_client() && !has_peer_moved))) return false;
    // It would not call if it were still in the link group, but its word of that may have been lost.
    if (ours.is<state::joined>()) ours.lanes()->notify({notice::kind::peer_starts_over});
    const bool is_free = ours.may_open_lane();
    if (!is_free && ours.is<state::dormant>()) ours.upgrade.check_soon();
    if (is_free && ours.is<state::dormant>()) {
        ours.on(event::began_search{});
        ours.upgrade.was_called();
    }
    const bool is_admitted = is_free && ours.is<state::seeking>();
    guard.unlock();
    if (is_admitted && own != nullptr) own->finish(outcome::void_call);
    return is_admitted;
}

void recalls::on_done(recall& call, outcome how) {
    reaper_.expire_at(instant{});
    watch_ports();
    if (how == outcome::void_call) return;
    connection& ours = *call.subject();
    if (how != outcome::joined) return rest(ours, how);
    const std::lock_guard guard{ours};
    ours.remote->failed_calls = 0;
    ours.remote->joined_at = clock_now();
}

void recalls::rest(connection& ours, outcome how) {
    const std::lock_guard guard{ours};
    const instant now = clock_now();
    remote_peer& peer = *ours.remote;
    if (how != outcome::void_call) peer.failed_calls = std::min<std::uint8_t>(peer.failed_calls + 1, 16);
    peer.next_call =
        now + std::min<duration>(first_pause * (1 << peer.failed_calls),
                                 ours.has_joined ? longest_pause : longest_pause_if_never_joined);
    if (how == outcome::declined) quiet_until_[peer.card.token] = now + quiet_time;
    if (!ours.is<state::seeking>()) return;
    const reason recorded = ours.report.why();
    const bool is_lasting = peer.failed_calls >= misses_to_report;
    if (is_lasting && how == outcome::missed && (recorded == reason::none || recorded == reason::forked))
        return ours.on(event::declined{reason::peer_unreachable, "no answer at the port of its card"});
    if (is_lasting && how == outcome::turned_away && recorded == reason::none && !ours.has_switched)
        return ours.on(event::declined{reason::forked, "the peer's process has not taken it up again"});
    ours.on(event::came_to_rest{});
}

}  // namespace usersmc
