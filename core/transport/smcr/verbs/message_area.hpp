#pragma once
#include "core/transport/smcr/link/device.hpp"
#include "core/transport/smcr/verbs/limits.hpp"
#include "core/wire/llc.hpp"

namespace usersmc::verbs {

/// The registered memory of a link's SENDs and receives.
struct message_area {
    using slot = std::array<std::byte, link::short_message>;
    using long_message = std::array<std::byte, llc::max_size>;

    std::array<slot, link_shape::most_receives> receives;
    /// Every receive spills into this, past its first slot's worth. LLC has one long message under way at
    /// most.
    long_message long_receive;
    /// Used for inline sends too, since some devices ignore that flag.
    std::array<slot, link::queue_pair::most_depth> sends;
    long_message long_send;
    /// In place of `receives`, and registered only for a shape that has them.
    std::array<long_message, link_shape::most_whole_receives> whole_receives;

    static constexpr std::size_t used_size(const link_shape& shape) noexcept {
        return shape.has_whole_receives() ? sizeof(message_area) : offsetof(message_area, whole_receives);
    }
};

}  // namespace usersmc::verbs
