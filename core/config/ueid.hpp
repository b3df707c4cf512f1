#pragma once
#include <array>
#include <span>
#include <string_view>

#include "base/fixed_text.hpp"

namespace usersmc::config {

/// The user-defined enterprise IDs: one list for a run directory, one ID a line, written by `smcr ueid`.
class ueid_list {
public:
    static constexpr const char* file_name = "ueid";
    static constexpr std::size_t capacity = 4;
    static constexpr std::size_t longest = 32;
    /// Not padded.
    using ueid = fixed_text<longest>;

    /// Up to 32 of `A-Z 0-9 . -`, starting with a letter or digit, with no `..`.
    static bool is_valid(std::string_view id) noexcept;
    /// Skips lines that are not valid.
    static ueid_list parse(std::string_view text) noexcept;
    /// Reads the run directory's file afresh. Empty if there is none.
    static ueid_list load() noexcept;

    [[nodiscard]] std::span<const ueid> ids() const noexcept { return {ids_.data(), count_}; }
    [[nodiscard]] bool contains(std::string_view id) const noexcept;

private:
    std::array<ueid, capacity> ids_{};
    std::size_t count_ = 0;
};

}  // namespace usersmc::config
