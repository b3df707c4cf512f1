#include "core/config/rules.hpp"

#include <arpa/inet.h>

#include "core/config/text.hpp"

namespace usersmc::config {
namespace {

constexpr unsigned address_bits = 128;
constexpr unsigned v4_bits = 32;
constexpr auto absent = std::string_view::npos;

/// Removes `/LENGTH` from the front of `text`.
std::optional<std::string_view> take_length(std::string_view& text) noexcept {
    if (!text.starts_with('/')) return std::nullopt;
    const std::size_t end = std::min(text.find_first_of(":]"), text.size());
    const std::string_view length{text.data() + 1, end - 1};
    text.remove_prefix(end);
    return length;
}

}  // namespace

std::optional<rule> rule::parse(std::string_view text) noexcept {
    const bool bracketed = text.starts_with('[');
    if (bracketed) text.remove_prefix(1);
    const bool v6 = bracketed || text.find(':') != text.rfind(':');
    const std::string_view address{text.data(), std::min(text.find_first_of(v6 ? "/]" : "/:"), text.size())};
    text.remove_prefix(address.size());

    // The length may stand inside the brackets or after them.
    auto length = take_length(text);
    if (bracketed) {
        if (!text.starts_with(']')) return std::nullopt;
        text.remove_prefix(1);
        if (!length) length = take_length(text);
    }

    rule result;
    const bool ports_only = address.empty() && !bracketed && !length && !text.empty();
    if (!ports_only && !result.read_network(address, length)) return std::nullopt;
    if (text.empty()) return result;
    if (!text.starts_with(':')) return std::nullopt;
    text.remove_prefix(1);
    return result.read_ports(text) ? std::optional{result} : std::nullopt;
}

bool rule::read_network(std::string_view address, std::optional<std::string_view> length) noexcept {
    const auto terminated = address_text::of(trimmed(address));
    unsigned family_bits = address_bits;
    if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) {
        network_ = ip_address::from(v4);
        family_bits = v4_bits;
    } else if (inet_pton(AF_INET6, terminated.c_str(), network_.bytes.data()) != 1) {
        return false;
    }
    const auto bits = length ? parse_number<unsigned>(trimmed(*length)) : family_bits;
    if (!bits || *bits > family_bits) return false;
    prefix_bits_ = static_cast<std::uint8_t>(address_bits - family_bits + *bits);
    has_network_ = true;
    return true;
}

bool rule::read_ports(std::string_view text) noexcept {
    const bool is_range = text.find('-') != absent;
    const auto low = parse_number<std::uint16_t>(trimmed(take_until(text, "-")));
    const auto high = is_range ? parse_number<std::uint16_t>(trimmed(text)) : low;
    if (!low || !high || *low > *high) return false;
    low_port_ = *low;
    high_port_ = *high;
    has_ports_ = true;
    return true;
}

bool rule::matches(const endpoint& end) const noexcept {
    if (has_ports_ && (end.port < low_port_ || end.port > high_port_)) return false;
    if (!has_network_) return true;
    if (network_.is_v4() != end.address.is_v4()) return false;
    for (unsigned bit = 0; bit < prefix_bits_; bit += 8) {
        const unsigned difference = network_.bytes[bit / 8] ^ end.address.bytes[bit / 8];
        if (difference >> (8 - std::min(8U, prefix_bits_ - bit)) != 0) return false;
    }
    return true;
}

std::optional<std::string_view> rule_list::assign(std::string_view text) noexcept {
    count_ = 0;
    while (!text.empty()) {
        const std::string_view item = trimmed(take_until(text, ",\n"));
        if (item.empty()) continue;
        const auto parsed = rule::parse(item);
        if (!parsed || count_ == capacity) {
            count_ = 0;
            return item;
        }
        rules_[count_++] = *parsed;
    }
    return std::nullopt;
}

bool rule_list::matches(const flow& ends) const noexcept {
    return std::any_of(rules_.data(), rules_.data() + count_,
                       [&](const rule& one) { return one.matches(ends.local) || one.matches(ends.peer); });
}

}  // namespace usersmc::config
