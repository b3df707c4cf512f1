#include "core/negotiate/discovery.hpp"

#include <atomic>

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/config/settings.hpp"
#include "core/connection/prospects.hpp"
#include "core/negotiate/beacons.hpp"
#include "core/negotiate/meeting.hpp"
#include "core/negotiate/peer_registry.hpp"
#include "core/negotiate/translation.hpp"

namespace usersmc::discovery {
namespace {

using diag::reason;
using meeting::tuple_of;

/// Searches for connections that have not proved busy. A lane for every brief connection halves their rate.
class token_bucket {
public:
    bool take(instant now) noexcept {
        instant seen = full_at_.load(std::memory_order_relaxed);
        do {
            if (seen - now > interval * burst) return false;
        } while (
            !full_at_.compare_exchange_weak(seen, std::max(seen, now) + interval, std::memory_order_relaxed));
        return true;
    }

    [[nodiscard]] bool has_room(instant now) const noexcept {
        return full_at_.load(std::memory_order_relaxed) - now <= interval * burst;
    }

    /// A search was spent on a connection that ended before it was busy.
    void wasted(instant now) noexcept {
        const instant seen = std::max(full_at_.load(std::memory_order_relaxed), now);
        full_at_.store(std::min(seen + interval * waste, now + interval * (burst + waste)),
                       std::memory_order_relaxed);
    }

private:
    static constexpr int waste = 16;
    static constexpr duration interval = 50ms;
    static constexpr int burst = 128;
    // When the bucket will be full again; it orders nothing else, and a lost update costs one search.
    std::atomic<instant> full_at_{};
};

constexpr int searches_in_a_row = 10;

constinit token_bucket searches;
/// For connections that have lasted. Only waste is taken from it.
constinit token_bucket lasting_searches;

bool is_eager() noexcept {
    return config::current().strict || config::current().switching == config::switch_policy::early;
}

bool is_enabled() noexcept {
    return config::current().switching != config::switch_policy::never;
}

/// What the run directory says of a peer that has not come.
struct absence {
    reason why;
    std::string_view detail;
    std::uint32_t peer_code = 0;

    void decline(connection& ours) const noexcept { ours.on(event::declined{why, detail, peer_code}); }
};

std::optional<reason> peers_stamp(connection& ours) noexcept {
    return peer_registry::read_stamp(tuple_of(ours), !ours.socket.is_client());
}

absence refusal(reason theirs) noexcept {
    return {reason::peer_declined, diag::name_of(theirs), diag::code_of(theirs)};
}

absence unseen_peer(connection& ours) noexcept {
    if (ours.report.why() == reason::other_run_directory ||
        (ours.upgrade.has_proved_busy() &&
         beacons::is_peer_elsewhere(tuple_of(ours), ours.socket.is_client())))
        return {reason::other_run_directory,
                "the peer runs under smc_run, but as another user or with another SMC_RUNDIR"};
    if (translation::is_likely(ours))
        return {reason::address_translated, "the peer has the same SYN under other addresses"};
    return {reason::peer_no_smc, ours.socket.is_client()
                                     ? "the server does not run under smc_run with this run directory"
                                     : "the client does not run under smc_run with this run directory"};
}

/// Nothing if the peer may yet come. A client stamps as it connects, and a server as it accepts, which its
/// first bytes prove.
std::optional<absence> explain_absence(connection& ours, bool trusts_silence) noexcept {
    if (const std::optional<reason> stamp = peers_stamp(ours))
        return *stamp == reason::none ? std::nullopt : std::optional{refusal(*stamp)};
    const bool is_overdue =
        !ours.socket.is_client() || ours.total_received > 0 || ours.upgrade.has_proved_busy();
    const bool has_shown_itself = ours.upgrade.knows_peer() || ours.report.why() == reason::peer_declined;
    return trusts_silence && is_overdue && !has_shown_itself ? std::optional{unseen_peer(ours)}
                                                             : std::nullopt;
}

bool open_registry(connection& ours) noexcept {
    const int error = peer_registry::open();
    if (error == -EMFILE || error == -ENFILE) {
        ours.on(event::declined{reason::no_descriptors, "none for the run directory"});
    } else if (error < 0 && config::run_directory::fd() < 0) {
        ours.on(event::declined{reason::run_directory_unusable, config::run_directory::problem().view()});
    } else if (error < 0) {
        ours.on(event::declined{reason::run_directory_unusable,
                                fixed_text<127>::of("its board: ", config::error_text(error)).view()});
    }
    return error == 0;
}

}  // namespace

void prepare() noexcept {
    if (is_enabled()) peer_registry::open();
}

void announce_listener(int fd) noexcept {
    prepare();
    const std::optional<endpoint> local = endpoint::local_of(fd);
    if (local && local->port != 0) peer_registry::announce_listener(local->port);
}

void announce_client(std::uint16_t port) noexcept {
    prepare();
    if (!peer_registry::has_announced_client(port) && peer_registry::has_listener(port))
        peer_registry::announce_client(port);
}

void classify(connection& ours) noexcept {
    if (!is_enabled()) {
        // Only for `tell_peer`.
        peer_registry::open();
        ours.on(event::pinned{reason::switch_never, "SMC_SWITCH=never"});
    } else if (!config::current().allows(ours.ends)) {
        ours.on(event::pinned{reason::denied_by_rule, "SMC_ALLOW or SMC_DENY"});
    } else if (ours.ends.net == 0) {
        ours.on(event::pinned{reason::configuration_error, "the kernel has no SO_NETNS_COOKIE (Linux 5.14)"});
    } else if (ours.ends.local == ours.ends.peer) {
        ours.on(event::pinned{reason::peer_no_smc, "the socket is connected to itself"});
    }
}

void prepare_listener(connection& ours) noexcept {
    if (is_enabled()) ours.identity.save_syns(ours.socket);
}

bool should_seek(connection& ours) noexcept {
    const instant now = clock_now();
    const upgrade_policy& upgrade = ours.upgrade;
    if (ours.is_remote)
        return (is_eager() || upgrade.has_proved_busy()) && now >= ours.remote->next_call &&
               !diag::off_switch::is_off();
    const bool is_wanted = is_eager() || upgrade.knows_peer() || upgrade.has_proved_busy() ||
                           (upgrade.has_lasted(now) && lasting_searches.has_room(now));

    if (!is_wanted && !upgrade.is_unused()) return false;
    if (!open_registry(ours)) return false;
    const bool is_client = ours.socket.is_client();
    const four_tuple tuple = tuple_of(ours);
    const std::uint16_t port = tuple.server.port;
    // The stamp comes last: a server may accept, stamp, and close its listener at any moment.
    const bool is_announced = ours.upgrade.knows_peer() || (is_client ? peer_registry::has_listener(port)
                                                                      : peer_registry::has_client(port));
    const bool may_meet = translation::is_worth_a_search(ours);
    if (const std::optional<reason> stamp = is_announced ? reason::none : peers_stamp(ours);
        stamp != reason::none) {
        if (!stamp && may_meet && is_wanted) return true;
        if (stamp) refusal(*stamp).decline(ours);
        if (!stamp && ours.report.why() != reason::peer_declined) unseen_peer(ours).decline(ours);
        return false;
    }
    if (is_client) peer_registry::announce_client(port);
    peer_registry::leave_stamp(tuple, is_client);
    return is_wanted || searches.take(now);
}

void tell_peer(connection& ours) noexcept {
    const reason why = ours.report.why();
    const bool is_about_peer = why == reason::peer_no_smc || why == reason::peer_declined ||
                               diag::code_of(why) >> 16 == diag::code_of(reason::peer_unproven) >> 16;
    const bool has_passed = why == reason::forked && ours.may_use_lanes();
    if (why != reason::none && !is_about_peer && !has_passed && ours.is_connected())
        peer_registry::leave_stamp(tuple_of(ours), ours.socket.is_client(), why);
}

void take_back_refusal(connection& ours) noexcept {
    if (peer_registry::open() == 0) peer_registry::leave_stamp(tuple_of(ours), ours.socket.is_client());
}

bool peer_has_refused(connection& ours) noexcept {
    return peers_stamp(ours).value_or(reason::none) != reason::none;
}

void nobody_came(connection& ours, bool trusts_stamps) noexcept {
    if (const std::optional<absence> found = explain_absence(ours, trusts_stamps))
        return found->decline(ours);
    if (!config::current().strict) {
        ours.on(event::came_to_rest{});
        // A search lasts a second, and the peer's may keep falling between ours.
        const bool is_expected = peers_stamp(ours) == reason::none && ours.upgrade.has_proved_busy();
        if (is_expected && ours.is<state::dormant>() && ours.upgrade.search_number() < searches_in_a_row)
            ours.upgrade.check_soon();
        return;
    }
    ours.on(event::declined{reason::peer_timed_out, "the peer did not take up the search"});
}

void explain_before_close(connection& ours) noexcept {
    if (ours.upgrade.search_number() != 0 && !ours.upgrade.has_proved_busy() && !ours.sharers.is_shared())
        (ours.upgrade.searched_from_start() ? searches : lasting_searches).wasted(clock_now());
    if (ours.pinned_for != reason::none || ours.is_remote || ours.sharers.is_shared() || !ours.is_connected())
        return;
    // PEER_NO_SMC may date from before the peer had accepted.
    const reason recorded = ours.report.why();
    if (recorded != reason::none && recorded != reason::peer_no_smc) return;
    if (const std::optional<absence> found = explain_absence(ours, !ours.has_switched))
        return ours.report.fell_back(found->why, found->detail, found->peer_code);
    if (recorded != reason::none || ours.has_switched || !ours.upgrade.has_proved_busy()) return;
    if (ours.identity.is_lacking()) return ours.report.fell_back(reason::connection_unproven, lack_of_proof);
    if (!ours.upgrade.is_long_lived(clock_now())) return;
    if (ours.has_joined)
        return ours.report.fell_back(reason::lane_not_opened, "it stayed on TCP in its link group");
    ours.report.fell_back(reason::peer_timed_out, "the peer did not take up the search");
}

}  // namespace usersmc::discovery
