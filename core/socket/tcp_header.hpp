#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace usersmc {

/// What a fingerprint needs of one segment.
struct tcp_header {
    struct timestamps {
        std::uint32_t value;
        std::uint32_t echo;
    };
    std::uint32_t sequence = 0;
    std::uint32_t acknowledged = 0;
    std::optional<timestamps> times;

    /// Finds it by its ports, since what comes before it depends on the device and the address family.
    static std::optional<tcp_header> find(std::span<const std::byte> packet, std::uint16_t source,
                                          std::uint16_t destination) noexcept;
    /// A looped header has been through this host's translation, which may have changed one of the two.
    static std::optional<tcp_header> find_translated(std::span<const std::byte> packet, std::uint16_t source,
                                                     std::uint16_t destination) noexcept;
};

}  // namespace usersmc
