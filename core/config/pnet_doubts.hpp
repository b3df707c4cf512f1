#pragma once
#include "core/config/pnet_header.hpp"
#include "core/config/pnet_text.hpp"

/// Telling a PNET file's entries from lines that only have their form, such as a title of two words.
namespace usersmc::config {

inline constexpr std::string_view decimal_digits = "0123456789";

constexpr bool has_digit(std::string_view word) noexcept {
    return word.find_first_of(decimal_digits) != std::string_view::npos;
}

constexpr bool is_lower(char letter) noexcept {
    return to_upper(letter) != letter;
}

constexpr bool starts_with_letter(std::string_view word) noexcept {
    return !word.empty() && is_lower(to_lower(word.front()));
}

/// `NET` for `net12`, and nothing for an id with no digit.
inline std::string series_of(std::string_view id) {
    return has_digit(id)
               ? canonical_pnet_id(unquoted(id).substr(0, unquoted(id).find_first_of(decimal_digits)))
               : "";
}

/// Whether a cell after the first is `n/a`, an interface that exists, or a name like `eth0`.
inline bool names_hardware(const cell_list& cells, const interface_test& exists) {
    for (std::size_t at = 1; at < cells.size(); ++at) {
        const std::string_view name = unquoted(cells[at]);
        if (is_n_a(name) || name.starts_with("\\x") || (exists && exists(name))) return true;
        if (!starts_with_letter(name) || !has_digit(name)) continue;
        // `PROD ETH0` is an entry, and `Site B2` a title.
        if (is_lower(name.front()) || std::ranges::none_of(cells.front(), is_lower)) return true;
    }
    return false;
}

/// What people and programs write for no value or between two values: `NULL`, `--`, `=`, `(spare)`.
inline bool is_filler(std::string_view cell) noexcept {
    const std::string_view word = unquoted(cell);
    if (word.empty() || word == "-") return false;
    const auto is = [&](std::string_view other) { return same_word(word, other); };
    const bool starts_as_name = starts_with_letter(word) || has_digit(word.substr(0, 1)) ||
                                word.front() == '_' || word.front() == '\\';
    return !starts_as_name || is("none") || is("null") || is("nan") || is("na");
}

}  // namespace usersmc::config
