#include "core/negotiate/meeting.hpp"

#include <bit>
#include <boost/uuid/name_generator_sha1.hpp>

namespace usersmc::meeting {

four_tuple tuple_named(const clc::meeting& place) noexcept {
    return {{{place.name}, 0}, {{place.name}, 0}};
}

four_tuple tuple_of(connection& ours) noexcept {
    const clc::meeting* place = ours.rendezvous_token.get();
    return place ? tuple_named(*place) : four_tuple::of(ours.ends, ours.socket.is_client());
}

std::array<std::uint8_t, 16> vouch(const clc::meeting& place, std::span<const std::byte> message) noexcept {
    const boost::uuids::name_generator_sha1 keyed{std::bit_cast<boost::uuids::uuid>(place.secret)};
    return std::bit_cast<std::array<std::uint8_t, 16>>(keyed(message.data(), message.size()));
}

std::uint64_t answer(const clc::meeting& place, std::uint32_t attempt, const session& peer, bool is_ours,
                     bool from_client) noexcept {
    const bool prover_dialled = peer.we_dialled() == is_ours;
    const std::array<std::uint32_t, 4> message{attempt, peer.listener_token(), prover_dialled, from_client};
    return std::bit_cast<std::array<std::uint64_t, 2>>(vouch(place, std::as_bytes(std::span{message})))[1];
}

}  // namespace usersmc::meeting
