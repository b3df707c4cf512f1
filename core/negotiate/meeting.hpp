#pragma once
#include "core/connection/connection.hpp"
#include "core/negotiate/session.hpp"

/// For two local ends that may see different addresses: a name and a secret, which they agreed in band or
/// took from their sequence numbers, stand in for the four-tuple and for the proof by UDP.
namespace usersmc::meeting {

four_tuple tuple_named(const clc::meeting& place) noexcept;
/// What a connection goes by in the run directory. It is locked, or seeking.
four_tuple tuple_of(connection& ours) noexcept;
/// A hash of `message`, keyed with the secret. The messages of each use are of one length.
std::array<std::uint8_t, 16> vouch(const clc::meeting& place, std::span<const std::byte> message) noexcept;
/// The answer to a challenge, which only an end of the connection can give, and only on this session.
std::uint64_t answer(const clc::meeting& place, std::uint32_t attempt, const session& peer, bool is_ours,
                     bool from_client) noexcept;

}  // namespace usersmc::meeting
