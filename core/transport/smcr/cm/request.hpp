#pragma once
#include <algorithm>
#include <array>

#include "core/transport/smcr/cm/driver.hpp"

namespace usersmc::cm {

/// The private data of a connection request. Later releases may add to its end.
struct request {
    static constexpr std::size_t size = 9;
    static constexpr std::byte version{1};

    std::array<std::uint8_t, 6> token{};
    /// As path_choice::inbound.
    lid inbound = 0;

    [[nodiscard]] std::array<std::byte, size> encode() const noexcept {
        std::array<std::byte, size> data{version, static_cast<std::byte>(inbound >> 8),
                                         static_cast<std::byte>(inbound)};
        std::ranges::copy(std::as_bytes(std::span{token}), data.begin() + 3);
        return data;
    }

    static std::optional<request> decode(byte_view data) noexcept {
        if (data.size() < size || data[0] < version) return std::nullopt;
        request result{
            .inbound = static_cast<lid>(std::to_integer<lid>(data[1]) << 8 | std::to_integer<lid>(data[2]))};
        std::ranges::copy(data.subspan(3, result.token.size()),
                          std::as_writable_bytes(std::span{result.token}).begin());
        return result;
    }
};

}  // namespace usersmc::cm
