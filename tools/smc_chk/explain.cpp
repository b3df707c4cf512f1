#include <fmt/core.h>

#include "core/config/text.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/json.hpp"
#include "tools/common/table.hpp"
#include "tools/launch/printable.hpp"
#include "tools/smc_chk/checks.hpp"

namespace usersmc::tools {
namespace {

constexpr std::uint32_t first_own_code = 0x0a000000;

/// In upper case, without blanks, quotes and what separates the words of a name.
std::string squeezed(std::string_view text) {
    std::string result;
    for (const char letter : text) {
        if (std::string_view{" \t\r\n_-\"'"}.find(letter) == std::string_view::npos)
            result += config::to_upper(letter);
    }
    return result;
}

json reason_object(const diag::reason_info& info) {
    json object{{"reason", code_text(diag::code_of(info.code))}, {"why", info.name}};
    if (!info.kernel_name.empty()) object["kernel_name"] = fmt::format("SMC_CLC_DECL_{}", info.kernel_name);
    object["meaning"] = info.meaning;
    object["remedy"] = info.remedy;
    return object;
}

void print_reason_rows(bool ours) {
    fmt::print("| Code | Name | Meaning | Remedy |\n|---|---|---|---|\n");
    for (const diag::reason_info& info : diag::all_reasons()) {
        if ((diag::code_of(info.code) >= first_own_code) != ours) continue;
        const std::string alias = ours ? "" : fmt::format(" (`{}`)", info.kernel_name);
        fmt::print("| {} | `{}`{} | {} | {} |\n", code_text(diag::code_of(info.code)), info.name, alias,
                   info.meaning, info.remedy);
    }
}

}  // namespace

std::optional<diag::reason> parse_reason(std::string_view text) {
    const std::string whole = squeezed(text);
    std::string_view word = whole;
    // As pasted from the log, from smcss or from the kernel's source.
    for (const std::string_view prefix :
         {"PEERREASON=", "REASON=", "PEERWHY=", "WHY=", "SMCCLCDECL", "TCP"}) {
        if (word.starts_with(prefix)) word.remove_prefix(prefix.size());
    }
    const bool is_hex = word.starts_with("0X");
    const auto as_hex = config::parse_number<std::uint32_t>(word.substr(is_hex ? 2 : 0), 16);
    const auto as_decimal = config::parse_number<std::uint32_t>(word);
    for (const diag::reason_info& info : diag::all_reasons()) {
        const bool is_named =
            !word.empty() && (word == squeezed(info.name) || word == squeezed(info.kernel_name));
        if (is_named || as_hex == diag::code_of(info.code) || as_decimal == diag::code_of(info.code))
            return info.code;
    }
    return std::nullopt;
}

void print_reason(diag::reason why, std::string_view indent) {
    fmt::print("{}{} {}\n", indent, code_text(diag::code_of(why)), diag::name_of(why));
    if (const auto info = diag::info_of(why)) {
        fmt::print("{0}  Meaning: {1}\n{0}  Remedy:  {2}\n", indent, info->meaning, info->remedy);
    }
}

int explain(const std::string& text, bool as_json) {
    // smcss prints our code and the peer's as OWN/PEER.
    std::vector<diag::reason> reasons;
    std::string_view rest = text;
    do {
        const std::string_view part = config::take_until(rest, "/");
        const auto why = parse_reason(part);
        if (!why) {
            throw usage_error{
                fmt::format("--explain: '{}' is no known reason; valid: a code such as 0x03010000 or "
                            "a name such as PEER_NO_SMC (--reasons-page lists them)",
                            printable(part))};
        }
        reasons.push_back(*why);
    } while (!rest.empty() && reasons.size() < 2);
    if (!as_json) {
        for (const diag::reason why : reasons) print_reason(why);
        return 0;
    }
    json object = reason_object(diag::info_of(reasons.front()).value());
    if (reasons.size() > 1) object["peer"] = reason_object(diag::info_of(reasons.back()).value());
    print_json(object);
    return 0;
}

int print_reasons_page() {
    fmt::print(R"(# Why a connection stays on TCP

Every connection that stays on TCP has one of these reasons. The log (`SMC_LOG=info`), `smcss` and `smcd stats`
show the same code and name, and `smc_chk --explain CODE` prints its row. `smc_chk --reasons-page` writes this page.

## usersmc's own reasons

)");
    print_reason_rows(true);
    fmt::print(R"(
## Reasons shared with the kernel

These have the codes of Linux's AF_SMC; its name for each, less `SMC_CLC_DECL_`, is in parentheses. Some only ever
arrive in a kernel peer's Decline.

)");
    print_reason_rows(false);
    return 0;
}

}  // namespace usersmc::tools
