#include "core/negotiate/meeting.hpp"

#include <boost/uuid/name_generator_sha1.hpp>

namespace usersmc::meeting {

four_tuple tuple_named(const clc::meeting& place) noexcept {
    return {{{place.name}, 0}, {{place.name}, 0}};
}

four_tuple tuple_of(connection& ours) noexcept {
    const clc::meeting* place = ours.rendezvous_token.get();
    return place ? tuple_named(*place) : four_tuple::of(ours.ends, ours.socket.is_client());
}

std::uint64_t answer(const clc::meeting& place, std::uint32_t attempt, const session& peer, bool is_ours,
                     bool from_client) noexcept {
    // A keyed hash: the secret, then a message of fixed length.
    boost::uuids::uuid key{};
    std::copy(place.secret.begin(), place.secret.end(), key.begin());
    const bool prover_dialled = peer.we_dialled() == is_ours;
    const std::array<std::uint32_t, 4> message{attempt, peer.listener_token(), prover_dialled, from_client};
    const boost::uuids::uuid digest = boost::uuids::name_generator_sha1{key}(message.data(), sizeof message);
    std::uint64_t word = 0;
    std::memcpy(&word, digest.begin() + 8, sizeof word);
    return word;
}

}  // namespace usersmc::meeting
