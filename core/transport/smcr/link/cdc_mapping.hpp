#pragma once
#include "core/stream/stream_state.hpp"
#include "core/wire/cdc.hpp"

namespace usersmc::link {

/// A message with the flags and the lane note of `state`; the caller adds the cursors.
cdc::message to_message(const stream_state& state, std::uint32_t grown_key) noexcept;
/// The reverse: leaves the two counts of `state` alone.
void read_flags(const cdc::message& message, peer_news& state) noexcept;

}  // namespace usersmc::link
