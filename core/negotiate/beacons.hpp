#pragma once
#include "core/negotiate/peer_registry.hpp"

/// Two ends in different run directories share nothing but the library's own file. A lock on that, named
/// after the connection, shows one to the other. It is hearsay, and decides only which reason is given.
namespace usersmc::beacons {

/// Shows this end until a few more have been shown. Returns whether the other is shown, from another
/// registry.
bool is_peer_elsewhere(const four_tuple& tuple, bool is_client) noexcept;

}  // namespace usersmc::beacons
