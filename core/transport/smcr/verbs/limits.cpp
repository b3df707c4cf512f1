#include "core/transport/smcr/verbs/limits.hpp"

#include <algorithm>

#include "core/transport/smcr/link/device.hpp"
#include "core/transport/smcr/link/memory_budget.hpp"

namespace usersmc::verbs {
namespace {

constexpr std::uint64_t least_depth = link::queue_pair::least_depth;

std::string shortfall(const char* what, std::uint64_t has, std::uint64_t needed) {
    if (has >= needed) return {};
    return std::string{"the device's limit on "} + what + " is " + std::to_string(has) + ", below " +
           std::to_string(needed);
}

}  // namespace

std::string objection_to(const device_limits& limits) {
    for (std::string text : {shortfall("work requests", limits.work_requests, least_depth),
                             shortfall("completions", limits.completions, 2 * least_depth),
                             shortfall("segments", limits.segments, 1)}) {
        if (!text.empty()) return text;
    }
    return objection_to_ring(limits, link::memory_budget::least_ring);
}

link_shape shape_for(const device_limits& limits) noexcept {
    const std::uint64_t sends =
        std::min({std::uint64_t{link::queue_pair::most_depth}, limits.work_requests, limits.completions / 2});
    const bool can_scatter = limits.segments > 1;
    const std::uint64_t receives =
        std::min({can_scatter ? link_shape::most_receives : link_shape::most_whole_receives,
                  limits.work_requests, limits.completions - sends});
    return {static_cast<std::uint32_t>(sends), static_cast<std::uint32_t>(receives), can_scatter ? 2U : 1U};
}

std::string objection_to_ring(const device_limits& limits, std::uint64_t size) {
    const std::string text = shortfall("a region's size", limits.region_size, size);
    return text.empty() ? shortfall("a message's size", limits.message_size, size) : text;
}

}  // namespace usersmc::verbs
