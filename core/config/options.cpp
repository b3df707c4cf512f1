#include "core/config/options.hpp"

#include <bit>
#include <type_traits>

#include "base/sys.hpp"
#include "core/config/text.hpp"

namespace usersmc::config {
namespace {

using refusal = std::optional<std::string_view>;

constexpr std::size_t smallest_ring = std::size_t{16} << 10U;
constexpr std::size_t largest_ring = std::size_t{512} << 20U;

/// The position of `word` in a comma-separated list.
std::optional<unsigned> position_in(std::string_view list, std::string_view word) noexcept {
    for (unsigned position = 0; !list.empty(); ++position) {
        if (same_word(trimmed(take_until(list, ",")), word)) return position;
    }
    return std::nullopt;
}

std::optional<bool> parse_flag(std::string_view text) noexcept {
    const auto position = position_in("0, 1, false, true, no, yes, off, on", text);
    return position ? std::optional{*position % 2 == 1} : std::nullopt;
}

template <auto Member>
refusal read_choice(const option& row, std::string_view text, settings& into) noexcept {
    const auto position = position_in(row.valid_values, text);
    if (!position) return text;
    into.*Member = static_cast<std::remove_reference_t<decltype(into.*Member)>>(*position);
    return std::nullopt;
}

template <auto Member, auto Parse>
refusal read_with(const option& /*row*/, std::string_view text, settings& into) noexcept {
    const auto value = Parse(text);
    if (!value) return text;
    into.*Member = *value;
    return std::nullopt;
}

refusal read_debug(const option& /*row*/, std::string_view text, settings& into) noexcept {
    const auto on = parse_flag(text);
    if (!on) return text;
    if (*on) into.log = log_level::debug;
    return std::nullopt;
}

std::optional<std::size_t> parse_ring_size(std::string_view text) noexcept {
    const auto size = parse_size(text);
    if (!size || *size == 0 || *size > largest_ring) return std::nullopt;
    return std::bit_ceil(std::max<std::size_t>(*size, smallest_ring));
}

std::optional<std::uint8_t> parse_byte(std::string_view text) noexcept {
    const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
    return parse_number<std::uint8_t>(is_hex ? std::string_view{text.data() + 2, text.size() - 2} : text,
                                      is_hex ? 16 : 10);
}

refusal read_traffic_class(const option& row, std::string_view text, settings& into) noexcept {
    if (text.empty()) return std::nullopt;
    return read_with<&settings::rdma_traffic_class, parse_byte>(row, text, into);
}

/// Made absolute at once, because daemons change directory before their first connection.
template <auto Member>
refusal read_path(const option& /*row*/, std::string_view text, settings& into) noexcept {
    constexpr std::size_t longest = 1000;
    path_text& path = into.*Member;
    path = {};
    if (!text.empty() && !text.starts_with('/')) {
        std::array<char, longest> directory{};
        if (sys::call(SYS_getcwd, directory.data(), directory.size()) < 0) return text;
        path << directory.data() << '/';
    }
    if (path.size() + text.size() > longest) return text;
    path << text;
    return std::nullopt;
}

template <auto Member>
refusal read_rules(const option& /*row*/, std::string_view text, settings& into) noexcept {
    return (into.*Member).assign(text);
}

constexpr std::string_view a_path = "a path of up to 1000 bytes";
constexpr std::string_view a_size = "a size such as 65536, 64k, 64KiB or 1m";
constexpr std::string_view a_ring_size = "a size from 1 to 512m, such as 65536, 64k, 64KiB or 1m";
constexpr std::string_view some_rules =
    "up to 256 of CIDR, :PORT, :LO-HI or CIDR:PORT (IPv6 in brackets), separated by commas";

constexpr std::array<option, option_count> option_rows{{
    {"SMC_LOG", "error", "off, error, warn, info, debug",
     "What is logged; info gives a line for each decision", read_choice<&settings::log>},
    {"SMC_DEBUG", "0", "0, 1", "1 is SMC_LOG=debug", read_debug},
    {"SMC_LOG_FILE", "", a_path, "Append the log here instead of to standard error; %p is the process ID",
     read_path<&settings::log_file>},
    {"SMC_LOG_FORMAT", "text", "text, json", "logfmt, or one JSON object a line",
     read_choice<&settings::format>},
    {"SMC_SWITCH", "auto", "auto, early, never",
     "auto never waits; with early the first send waits up to 100 ms for an SMC peer",
     read_choice<&settings::switching>},
    {"SMC_FABRIC", "auto", "auto, shm, rdma", "auto is shared memory on one host, and RDMA otherwise",
     read_choice<&settings::fabric>},
    {"SMC_RUNDIR", "", a_path, "Where the two ends find each other, instead of /dev/shm/usersmc-UID",
     read_path<&settings::run_directory>},
    {"SMC_TRUST", "namespace", "namespace, rundir",
     "rundir trusts whoever can use the run directory, so ends pair through NAT and without UDP",
     read_choice<&settings::trust>},
    {"SMC_ALLOW", "", some_rules, "Accelerate only connections with an end that matches",
     read_rules<&settings::allow>},
    {"SMC_DENY", "", some_rules, "Keep connections with an end that matches on TCP; wins over SMC_ALLOW",
     read_rules<&settings::deny>},
    {"SMC_STRICT", "0", "0, 1",
     "1 waits up to 5 s for a lane, and resets an allowed connection that gets none",
     read_with<&settings::strict, parse_flag>},
    {"SMC_RCVBUF", "128k", a_ring_size, "Receive ring size, rounded up to a power of two of at least 16k",
     read_with<&settings::receive_ring, parse_ring_size>},
    {"SMC_SNDBUF", "128k", a_ring_size, "Send ring size, rounded likewise",
     read_with<&settings::send_ring, parse_ring_size>},
    {"SMC_MEMORY", "8g", a_size, "Cap on a process's ring memory; past it connections stay on TCP",
     read_with<&settings::memory_cap, parse_size>},
    {"SMC_CAPTURE", "", a_path, "Write lane traffic here as a pcap of TCP segments; %p is the process ID",
     read_path<&settings::capture_file>},
    {"SMC_CAPTURE_LIMIT", "256m", a_size, "The size at which a capture file stops growing",
     read_with<&settings::capture_limit, parse_size>},
    {"SMC_RDMA_CM", "auto", "auto, always",
     "always sets up RoCE links between usersmc peers through RDMA CM too", read_choice<&settings::rdma_cm>},
    {"SMC_RDMA_TOS", "", "a number from 0 to 255, such as 106 or 0x6a",
     "The traffic-class byte of RDMA packets, in place of the socket's own", read_traffic_class},
    {"SMC_KERNEL_PEERS", "0", "0, 1", "1 also accepts the kernel's AF_SMC as a peer",
     read_with<&settings::kernel_peers, parse_flag>},
    {"SMC_VERSION", "auto", "auto, 1", "1 keeps RDMA connections to version 1 of SMC-R",
     read_choice<&settings::version>},
}};

/// The first match, as getenv has it. Programs such as bash replace getenv with their own.
std::string_view value_of(std::string_view name, const char* const* environment) noexcept {
    for (; environment != nullptr && *environment != nullptr; ++environment) {
        if (**environment != name.front()) continue;
        std::string_view entry = *environment;
        if (take_until(entry, "=") == name) return trimmed(entry);
    }
    return {};
}

}  // namespace

std::span<const option, option_count> options() noexcept {
    return option_rows;
}

void read_environment(const char* const* environment, settings& result, complaints& refused) noexcept {
    for (std::size_t i = 0; i < option_rows.size(); ++i) {
        const option& row = option_rows[i];
        const std::string_view given = value_of(row.name, environment);
        const refusal wrong = row.read(row, given.empty() ? row.default_value : given, result);
        refused[i] = {};
        if (!wrong) continue;
        refused[i].about = &row;
        refused[i].wrong_part << *wrong;
        row.read(row, row.default_value, result);
    }
}

}  // namespace usersmc::config
