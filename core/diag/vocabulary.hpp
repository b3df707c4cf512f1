#pragma once
#include <array>
#include <cstdint>
#include <string_view>

/// The words that the log and the tools share. Records store the numbers, so each list grows only at its end.
namespace usersmc::diag {

enum class mode : std::uint8_t { tcp, smcd, smcr };
inline constexpr auto mode_names = std::to_array<std::string_view>({"TCP", "SMCD", "SMCR"});

enum class take_back_cause : std::uint8_t {
    close,
    shutdown,
    exit,
    fork,
    exec,
    escape,
    reader_asked,
    idle,
    stalled,
    link_lost,
    peer_gone,
    switched_off,
};
inline constexpr auto take_back_cause_names =
    std::to_array<std::string_view>({"close", "shutdown", "exit", "fork", "exec", "escape", "reader_asked",
                                     "idle", "stalled", "link_lost", "peer_gone", "switched_off"});

enum class role : std::uint8_t { server, client };
inline constexpr auto role_names = std::to_array<std::string_view>({"SERV", "CLNT"});

/// With two links, an asymmetric group has only one port at the peer or locally.
enum class group_type : std::uint8_t { none, single, symmetric, asymmetric_peer, asymmetric_local };
inline constexpr auto group_type_names =
    std::to_array<std::string_view>({"NONE", "SINGLE", "SYM", "ASYMP", "ASYML"});

enum class link_state : std::uint8_t { unused, inactive, activating, active };
inline constexpr auto link_state_names =
    std::to_array<std::string_view>({"LINK_UNUSED", "LINK_INACTIVE", "LINK_ACTIVATING", "LINK_ACTIVE"});

/// What keeps an RDMA lane's window from growing. Records have three bits for it.
enum class window_limit : std::uint8_t { none, memlock, memory, device, peer, largest };
inline constexpr auto window_limit_names =
    std::to_array<std::string_view>({"none", "memlock", "SMC_MEMORY", "device", "peer", "largest"});

/// `value` may come from a later release.
template <class Enum, std::size_t Count>
constexpr std::string_view name_in(const std::array<std::string_view, Count>& names, Enum value) noexcept {
    const auto index = static_cast<std::size_t>(value);
    return index < Count ? names[index] : "UNKNOWN";
}

}  // namespace usersmc::diag
