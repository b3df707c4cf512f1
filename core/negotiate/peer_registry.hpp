#pragma once
#include <cstdint>
#include <optional>
#include <vector>

#include "base/address.hpp"
#include "core/diag/reason.hpp"

namespace usersmc {

/// Names a process's control plane in the run directory.
using process_token = std::uint32_t;

/// A TCP connection as both of its ends see it.
struct four_tuple {
    endpoint client;
    endpoint server;

    static four_tuple of(const flow& ends, bool is_client) noexcept {
        return is_client ? four_tuple{ends.local, ends.peer} : four_tuple{ends.peer, ends.local};
    }
    auto operator<=>(const four_tuple&) const = default;
};

/// Where the processes of one run directory find each other. Entries are byte-range locks on one file, so the
/// kernel removes them when their process ends, however it does. All of it is hearsay: a peer is proved
/// later.
namespace peer_registry {

/// Opens the registry if need be. Returns 0 or a negative errno; the rest does nothing while it is not open.
int open() noexcept;
/// Whether the open one has been unlinked, so that no newcomer finds it.
bool is_removed() noexcept;
/// Moves to the run directory's present one, with none of this process's entries. Needs no control plane to
/// run.
bool open_again() noexcept;
/// Tells the open one from others. Under the descriptor guard.
std::uint64_t identity() noexcept;
/// A hash of one end of a connection.
std::uint64_t name_of(const four_tuple& tuple, bool is_client) noexcept;
/// RLIMIT_FSIZE may have changed.
void limits_changed() noexcept;

/// A preloaded process listens on `port`, in some namespace. Forked children share the entry.
void announce_listener(std::uint16_t port) noexcept;
void withdraw_listener(std::uint16_t port) noexcept;
bool has_listener(std::uint16_t port) noexcept;
/// A preloaded process connects to `port`. It says so first, so that the server knows when it accepts.
void announce_client(std::uint16_t port) noexcept;
bool has_announced_client(std::uint16_t port) noexcept;
bool has_client(std::uint16_t port) noexcept;

/// A passing mark that one end of a connection is preloaded, which tells a brief connection from a plain
/// peer. It also says what keeps that end on TCP, if anything does.
void leave_stamp(const four_tuple& tuple, bool is_client, diag::reason refusal = {}) noexcept;
std::optional<diag::reason> read_stamp(const four_tuple& tuple, bool is_client) noexcept;

/// The rest is for the control plane; a forked child inherits none of it.
std::optional<process_token> claim_token() noexcept;
/// Closing any descriptor of the registry has dropped its claims.
bool claim_again(process_token token) noexcept;
void release_token(process_token token) noexcept;
bool is_claimed(process_token token) noexcept;
/// This process can no longer reach the run directory, so it cannot dial, and must be dialled.
void announce_confined(process_token token) noexcept;
bool is_confined(process_token token) noexcept;
bool has_confined() noexcept;
/// This process holds one end of `tuple` and wants to meet the other.
void publish(const four_tuple& tuple, bool is_client, process_token token) noexcept;
void unpublish(const four_tuple& tuple, bool is_client, process_token token) noexcept;
/// Several, if namespaces use the same addresses.
std::vector<process_token> publishers(const four_tuple& tuple, bool is_client);

}  // namespace peer_registry
}  // namespace usersmc
