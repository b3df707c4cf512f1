#include "core/negotiate/translation.hpp"

#include <boost/uuid/name_generator_sha1.hpp>

#include "core/config/settings.hpp"
#include "core/negotiate/meeting.hpp"

namespace usersmc::translation {
namespace {

/// Too few to give the 64 bits of the numbers away.
constexpr std::size_t bytes_in_name = 6;
/// A client knows its SYN's timestamp only roughly.
constexpr std::uint32_t ticks_per_stamp = 8;
constexpr std::uint32_t widest_doubt = 64;

bool trade_stamps(const four_tuple& name, bool is_client) noexcept {
    peer_registry::leave_stamp(name, is_client);
    return peer_registry::read_stamp(name, !is_client).has_value();
}

}  // namespace

std::optional<clc::meeting> meeting_of(connection& ours) noexcept {
    const auto numbers = ours.identity.sequences();
    if (!numbers || ours.rendezvous_token) return std::nullopt;
    clc::meeting place;
    std::memcpy(place.secret.data(), numbers->data(), sizeof *numbers);
    const boost::uuids::uuid digest = boost::uuids::name_generator_sha1{{}}(numbers->data(), sizeof *numbers);
    std::copy_n(digest.begin(), bytes_in_name, place.name.begin());
    return place;
}

bool is_peer_at(const clc::meeting& place, bool is_client) noexcept {
    return trade_stamps(meeting::tuple_named(place), is_client);
}

bool is_worth_a_search(connection& ours) noexcept {
    if (config::current().trust != config::trust_domain::run_directory || ours.rendezvous_token) return false;
    ours.identity.ask_for_sequences();
    const std::optional<clc::meeting> place = meeting_of(ours);
    return place ? is_peer_at(*place, ours.socket.is_client()) : ours.identity.wants_sequences();
}

bool is_likely(connection& ours) noexcept {
    if (ours.report.why() == diag::reason::address_translated) return true;
    if (!ours.upgrade.has_proved_busy()) return false;
    ours.identity.gather(ours.socket, ours.ends);
    const auto range = ours.identity.syn_timestamps(ours.socket);
    if (!range || range->second - range->first > widest_doubt) return false;
    const bool is_client = ours.socket.is_client();
    bool is_found = false;
    for (std::uint32_t at = range->first / ticks_per_stamp; at <= range->second / ticks_per_stamp; ++at) {
        four_tuple name{};
        name.client.port = static_cast<std::uint16_t>(at);
        name.server.port = static_cast<std::uint16_t>(at >> 16);
        four_tuple as_we_see_it = meeting::tuple_of(ours);
        as_we_see_it.client.port ^= name.client.port;
        as_we_see_it.server.port ^= name.server.port;
        // In this order, a peer that sees the same is never taken for one that does not.
        peer_registry::leave_stamp(as_we_see_it, is_client);
        is_found = (trade_stamps(name, is_client) && !peer_registry::read_stamp(as_we_see_it, !is_client)) ||
                   is_found;
    }
    return is_found;
}

}  // namespace usersmc::translation
