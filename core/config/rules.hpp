#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/address.hpp"

namespace usersmc::config {

/// One entry of SMC_ALLOW or SMC_DENY.
class rule {
public:
    /// `CIDR`, `:PORT`, `:LO-HI`, or a CIDR followed by either; a lone address is a CIDR.
    static std::optional<rule> parse(std::string_view text) noexcept;
    [[nodiscard]] bool matches(const endpoint& end) const noexcept;

private:
    bool read_network(std::string_view address, std::optional<std::string_view> length) noexcept;
    bool read_ports(std::string_view text) noexcept;

    ip_address network_;
    bool has_network_ = false;
    bool has_ports_ = false;
    std::uint8_t prefix_bits_ = 0;  ///< Of the 128-bit form.
    std::uint16_t low_port_ = 0;
    std::uint16_t high_port_ = 0;
};

class rule_list {
public:
    static constexpr std::size_t capacity = 256;

    /// Replaces the list from comma-separated rules. Returns the first bad one, leaving the list empty.
    std::optional<std::string_view> assign(std::string_view text) noexcept;
    [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
    /// Whether one rule matches one of the two ends.
    [[nodiscard]] bool matches(const flow& ends) const noexcept;

private:
    std::array<rule, capacity> rules_{};
    std::size_t count_ = 0;
};

}  // namespace usersmc::config
