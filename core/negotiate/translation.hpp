#pragma once
#include "core/connection/connection.hpp"

/// Ends between which addresses are translated, and which so cannot find each other by their four-tuple. Each
/// call needs the connection locked.
namespace usersmc::translation {

/// Under SMC_TRUST=rundir: where the ends meet by their sequence numbers, once this one has learnt them.
std::optional<clc::meeting> meeting_of(connection& ours) noexcept;
/// Whether the other end has learnt them too. Also tells it that this one has.
bool is_peer_at(const clc::meeting& place, bool is_client) noexcept;
/// Whether a search could lead to such a meeting.
bool is_worth_a_search(connection& ours) noexcept;

/// Whether a peer that has not come is in the run directory all the same, by the timestamp of the SYN. That
/// explains, and proves nothing. Both ends have to ask.
bool is_likely(connection& ours) noexcept;

}  // namespace usersmc::translation
