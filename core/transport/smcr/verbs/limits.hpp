#pragma once
#include <cstdint>
#include <string>

namespace usersmc::verbs {

/// What a device and its port say that they can do.
struct device_limits {
    std::uint64_t work_requests = 0;
    std::uint64_t completions = 0;
    std::uint64_t segments = 0;
    std::uint64_t region_size = 0;
    std::uint64_t message_size = 0;
};

/// The sizes of one link's queues.
struct link_shape {
    static constexpr std::uint64_t most_receives = 256;
    static constexpr std::uint64_t most_whole_receives = 32;
    std::uint32_t sends = 0;
    std::uint32_t receives = 0;
    /// With two, a receive is a small slot and then a buffer that all share for the rare long LLC message.
    /// With one, each needs a whole buffer.
    std::uint32_t receive_segments = 2;

    [[nodiscard]] constexpr bool has_whole_receives() const noexcept { return receive_segments == 1; }
};

/// Why no link can be made on such a device, or nothing.
std::string objection_to(const device_limits& limits);
/// There is no objection to `limits`.
link_shape shape_for(const device_limits& limits) noexcept;
/// Why a ring of `size` bytes cannot be registered, or written with one request; or nothing.
std::string objection_to_ring(const device_limits& limits, std::uint64_t size);

}  // namespace usersmc::verbs
