#pragma once
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

/// Reading values as people type them. Nothing here allocates or looks at the locale.
namespace usersmc::config {

constexpr std::string_view trimmed(std::string_view text) noexcept {
    constexpr std::string_view blanks = " \t\r\n";
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    text.remove_suffix(text.size() - (text.find_last_not_of(blanks) + 1));
    return text;
}

constexpr char to_lower(char letter) noexcept {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

constexpr char to_upper(char letter) noexcept {
    return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
}

constexpr bool same_word(std::string_view left, std::string_view right) noexcept {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [](char a, char b) { return to_lower(a) == to_lower(b); });
}

/// Removes and returns what comes before the first of `separators`, which it drops too.
constexpr std::string_view take_until(std::string_view& text, std::string_view separators) noexcept {
    const std::string_view head{text.data(), std::min(text.find_first_of(separators), text.size())};
    text.remove_prefix(std::min(head.size() + 1, text.size()));
    return head;
}

/// Nothing unless all of `text` is a number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) noexcept {
    Number value{};
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value, base);
    if (error != std::errc{} || stop != end) return std::nullopt;
    return value;
}

/// `65536`, `64k`, `64KB`, `64 KiB`, `1m`, `2G`: always powers of 1024.
inline std::optional<std::uint64_t> parse_size(std::string_view text) noexcept {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const auto count = parse_number<std::uint64_t>({text.data(), digits});
    text.remove_prefix(digits);
    std::string_view unit = trimmed(text);
    if (!count || unit.empty() || same_word(unit, "b")) return count;
    const std::size_t power = std::string_view{"kmgt"}.find(to_lower(unit.front()));
    unit.remove_prefix(1);
    if (power == std::string_view::npos) return std::nullopt;
    if (!unit.empty() && !same_word(unit, "b") && !same_word(unit, "ib")) return std::nullopt;
    const std::size_t shift = 10 * (power + 1);
    if (*count > UINT64_MAX >> shift) return std::nullopt;
    return *count << shift;
}

}  // namespace usersmc::config
