#pragma once
#include <optional>

#include "core/wire/clc.hpp"

namespace usersmc::clc {

/// How two ends that share a run directory know each other there, whatever their addresses. Both are random.
struct meeting {
    std::array<std::uint8_t, 16> name{};
    /// Never shown in the run directory.
    std::array<std::uint8_t, 16> secret{};
    bool operator==(const meeting&) const = default;
};

/// Where a process takes calls from peers on other hosts: a TCP port at the connection's address, or 0.
struct card {
    /// Of what usersmc ends say to each other over RDMA. 0 from a release that has no cards.
    std::uint8_t revision = 1;
    std::uint16_t port = 0;
    /// Random. The port says it first.
    std::uint64_t token = 0;
    bool operator==(const card&) const = default;
};

/// What two usersmc ends add to CLC in band. It is framed as CLC is, with types of our own, and is sent only
/// after the TCP option has shown the peer to be usersmc. Later releases may append fields.
struct signal {
    enum class type : std::uint8_t {
        /// The server has accepted the connection, and it is safe to send it a Proposal.
        greeting = 0xf1,
        /// The sender's last message: its side of the lanes is ready.
        agreed,
        /// The sender's last message: the two share a run directory, and go on there.
        meet,
        /// The client's, just before its first message, if the greeting had one.
        card,
        /// These three begin a recall, and are never sent in band.
        hello,
        call,
        answer,
    };
    type kind = type::greeting;
    /// In a greeting. A hello has a nonce for the name, and a call and an answer have a proof for the secret.
    meeting place{};
    card sender{};
    bool from_client = false;
    bool operator==(const signal&) const = default;
};

/// As `message_length`, for a signal.
[[nodiscard]] std::optional<std::size_t> signal_length(std::span<const std::byte> header) noexcept;
/// `bytes` are untrusted, and exactly one signal.
[[nodiscard]] std::optional<signal> decode_signal(std::span<const std::byte> bytes) noexcept;
[[nodiscard]] packet encode_signal(const signal& value) noexcept;

}  // namespace usersmc::clc
