#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/diag/reason_table.hpp"

namespace usersmc::diag {

/// Why a connection is on TCP. A peer's code may be any value.
enum class reason : std::uint32_t {
    none = 0,
#define USERSMC_ENUMERATOR(enumerator, code, ...) enumerator = (code),
    USERSMC_REASONS(USERSMC_ENUMERATOR)
#undef USERSMC_ENUMERATOR
};

struct reason_info {
    reason code;
    std::string_view name;
    /// Without `SMC_CLC_DECL_`; empty for our own reasons.
    std::string_view kernel_name;
    std::string_view meaning;
    std::string_view remedy;
};

constexpr std::uint32_t code_of(reason why) noexcept {
    return static_cast<std::uint32_t>(why);
}

/// `PEER_NO_SMC`, or `UNKNOWN` for a code that the table lacks.
std::string_view name_of(reason why) noexcept;
inline bool is_known(reason why) noexcept {
    return name_of(why) != "UNKNOWN";
}
std::span<const reason_info> all_reasons() noexcept;
std::optional<reason_info> info_of(reason why) noexcept;

}  // namespace usersmc::diag
