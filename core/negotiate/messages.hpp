#pragma once
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "core/negotiate/peer_registry.hpp"
#include "core/socket/fingerprint.hpp"
#include "core/transport/shm/layout.hpp"
#include "core/wire/clc.hpp"

/// What two processes say over their Unix socket: a header, then one of the bodies below, in host byte order.
/// A body may grow at its end, and unknown types are ignored. Any other change, here or in shm/layout.hpp,
/// needs a new version.
namespace usersmc::message {

inline constexpr std::uint16_t version = 2;
inline constexpr std::size_t max_size = 2048;

/// The connection that a message is about. A namespace is 0 while the sender does not know it.
struct subject {
    four_tuple tuple;
    /// Chosen by whoever starts a proof or a CLC exchange, and repeated in the answers.
    std::uint32_t attempt = 0;
    net_cookie client_net = 0;
    net_cookie server_net = 0;
};

/// First from the process that dialled.
struct hello {
    process_token token = 0;
};

/// From a server that was the second to publish: the client should begin.
struct invite {
    subject about;
};

/// The receiver is to prove that it has its end's address.
struct challenge {
    subject about;
    std::uint32_t to_client = 0;
    std::uint32_t reserved = 0;
};

/// Where to send the nonce: one for each namespace in which the prover has such a connection.
struct nonce_port {
    net_cookie net = 0;
    std::uint32_t attempt = 0;
    std::uint16_t port = 0;
    std::uint16_t wants_rdma = 0;
};

struct nonce_echo {
    std::uint64_t nonce = 0;
    net_cookie net = 0;
    std::uint32_t attempt = 0;
    std::uint32_t reserved = 0;
};

/// The answer to a challenge or a Proposal for a connection that the sender is not seeking a peer for.
struct absent {
    subject about;
    std::uint32_t to_client = 0;
    std::uint32_t reserved = 0;
};

/// A client's fingerprint of the connection, for a server that has proved its namespace.
struct claim {
    enum class basis : std::uint32_t { none, sequence, clock };
    /// A hash of the first sequence number and the attempt.
    std::uint64_t sequence_digest = 0;
    basis rests_on = basis::none;
    fingerprint::clock_readings clock;
};

/// Followed by the message as CLC encodes it.
struct clc_carrier {
    subject about;
    std::uint32_t to_client = 0;
    std::uint32_t length = 0;
    /// With a Proposal.
    claim evidence;
};

/// The code of a Decline that ends nothing: its sender can prove the connection only once its program has
/// sent bytes on TCP, so no send should wait for a lane.
inline constexpr std::uint32_t needs_bytes = 0x0a01ffff;

struct clc_envelope {
    clc_carrier carrier;
    clc::message content;
};

/// From a client that has found only the entry of its connection's family: a server that seeks it invites.
struct inquiry {
    subject about;
};

/// A type's number on the wire is its place here.
using body =
    std::variant<hello, invite, challenge, nonce_port, nonce_echo, absent, shm::note, clc_envelope, inquiry>;

enum class fault { malformed, other_version, unknown_type };

std::vector<std::byte> encode(const body& value);
/// `bytes` are untrusted.
std::variant<body, fault> decode(std::span<const std::byte> bytes) noexcept;

/// The UDP datagram of a proof.
struct nonce_datagram {
    std::uint64_t nonce = 0;
    net_cookie net = 0;
    std::uint32_t attempt = 0;
    /// Whose Unix socket the verifier's session goes through, and whether the verifier dialled it. The prover
    /// checks that it is the other end of such a session, so a third process cannot relay a proof.
    process_token listener = 0;
    std::uint64_t dialled = 0;
};

}  // namespace usersmc::message
