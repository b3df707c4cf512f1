#include "core/diag/reason.hpp"

#include <array>

namespace usersmc::diag {
namespace {

template <std::size_t Size>
struct upper_case {
    constexpr upper_case(const char (&text)[Size]) {
        for (std::size_t i = 0; i < Size; ++i) {
            chars[i] = text[i] >= 'a' && text[i] <= 'z' ? static_cast<char>(text[i] - 'a' + 'A') : text[i];
        }
    }
    std::array<char, Size> chars{};
};

template <upper_case Text>
constexpr std::string_view public_name{Text.chars.data(), Text.chars.size() - 1};

constexpr std::array table{
#define USERSMC_INFO(enumerator, code, ...) \
    reason_info{reason::enumerator, public_name<#enumerator>, __VA_ARGS__},
    USERSMC_REASONS(USERSMC_INFO)
#undef USERSMC_INFO
};

}  // namespace

// A switch, so that a repeated code does not compile and the library does not carry the table's prose.
std::string_view name_of(reason why) noexcept {
    switch (why) {
#define USERSMC_CASE(enumerator, ...) \
    case reason::enumerator:          \
        return public_name<#enumerator>;
        USERSMC_REASONS(USERSMC_CASE)
#undef USERSMC_CASE
        case reason::none:
            break;
    }
    return "UNKNOWN";
}

std::span<const reason_info> all_reasons() noexcept {
    return table;
}

std::optional<reason_info> info_of(reason why) noexcept {
    for (const reason_info& row : table) {
        if (row.code == why) return row;
    }
    return std::nullopt;
}

}  // namespace usersmc::diag
