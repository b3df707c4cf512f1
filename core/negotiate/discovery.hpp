#pragma once
#include "core/connection/connection.hpp"

/// Decides, on the program's threads, which connections are worth a search for their peer. All of it is safe
/// in a signal handler.
namespace usersmc::discovery {

/// How long a first send waits for a lane under SMC_SWITCH=early, and under SMC_STRICT.
inline constexpr duration early_wait = 100ms;
inline constexpr duration strict_wait = 5s;

inline constexpr std::string_view lack_of_proof =
    "the kernel shows too little of the connection to one of its ends";

/// Opens the run directory while the program can still reach it.
void prepare() noexcept;
/// Does nothing for a socket that has no port yet.
void announce_listener(int fd) noexcept;
/// Before connect(), so that the server knows by the time it accepts.
void announce_client(std::uint16_t port) noexcept;

/// The rest needs the connection locked. Applies the operator's rules to one that has just been established.
void classify(connection& ours) noexcept;
/// Before listen(): has the kernel keep what will prove its connections.
void prepare_listener(connection& ours) noexcept;
/// For a dormant connection: whether to search now. If not, any reason has been recorded.
bool should_seek(connection& ours) noexcept;
/// Lets the peer know what keeps the connection on TCP at this end, if anything does.
void tell_peer(connection& ours) noexcept;
void take_back_refusal(connection& ours) noexcept;
/// Whether the peer has left word of what keeps it on TCP.
bool peer_has_refused(connection& ours) noexcept;
/// A search has ended without a trace of the peer.
void nobody_came(connection& ours, bool trusts_stamps) noexcept;
/// Before connection::close: tells a plain peer from a connection that was only brief.
void explain_before_close(connection& ours) noexcept;

}  // namespace usersmc::discovery
