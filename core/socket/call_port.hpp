#pragma once
#include <optional>

#include "base/address.hpp"
#include "base/clock.hpp"
#include "core/wire/signal.hpp"

namespace usersmc {

/// What a connection with usersmc on another host keeps from its exchange in band, to negotiate again.
struct remote_peer {
    /// From the greeting.
    clc::meeting place;
    /// Of the process that last held the other end.
    clc::card card;
    /// It has had lanes, or only a fork has kept it from them.
    bool may_recall = false;
    std::uint8_t failed_calls = 0;
    instant next_call{};
    instant joined_at{};
};

/// The process's listening TCP sockets, at which peers on other hosts call to negotiate again: one for each
/// local address that such a peer has been met at. Safe in a signal handler.
namespace call_port {

inline constexpr std::size_t most = 8;

/// Opens the port on first need. The card has none if that fails, or if no control thread would answer.
clc::card card_for(const flow& ends) noexcept;
/// They are numbered from 0. Negative for one that is not open.
int fd(std::size_t number) noexcept;
void close_all() noexcept;

}  // namespace call_port
}  // namespace usersmc
