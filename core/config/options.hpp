#pragma once
#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "core/config/settings.hpp"

namespace usersmc::config {

/// A row of the option table.
struct option {
    /// Stores a trimmed value, or returns the part of it that is wrong.
    using reader = std::optional<std::string_view> (*)(const option&, std::string_view, settings&) noexcept;

    std::string_view name;
    /// Empty where `help` describes the default.
    std::string_view default_value;
    std::string_view valid_values;
    std::string_view help;
    reader read;
};

inline constexpr std::size_t option_count = 20;
std::span<const option, option_count> options() noexcept;

/// A value that was refused.
struct complaint {
    const option* about = nullptr;
    fixed_text<79> wrong_part;
};
/// In the order of the option table; `about` is null where there is nothing to say.
using complaints = std::array<complaint, option_count>;

/// Fills `result` from a null-terminated array of `NAME=VALUE`, which may be null. An empty value is unset.
void read_environment(const char* const* environment, settings& result, complaints& refused) noexcept;
/// What `current()` refused.
const complaints& current_complaints() noexcept;

}  // namespace usersmc::config
