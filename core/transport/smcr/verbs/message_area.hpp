#pragma once
#include "core/transport/smcr/link/device.hpp"
#include "core/transport/smcr/verbs/limits.hpp"
#include "core/wire/llc.hpp"

namespace usersmc::verbs {

/// The registered memory of a link's SENDs and receives.
struct message_area {
    using slot = std::array<std::byte, 64>;
    using long_message = std::array<std::byte, llc::max_size>;

    std::array<slot, link_shape::most_receives> receives;
    /// Every receive spills into this, past its first slot's worth. LLC has one long message under way at
    /// most.
    long_message long_receive;
    /// For a device that cannot send inline.
    std::array<slot, link::queue_pair::most_depth> sends;
    long_message long_send;
};

}  // namespace usersmc::verbs
