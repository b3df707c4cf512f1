#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/scope.hpp"

namespace usersmc::tools {

/// A running process, as smc_switch shows it.
struct switched_process {
    std::uint32_t pid = 0;
    std::string name;
    bool is_off = false;
    bool is_stopped = false;
    /// Its connections do not show the setting yet.
    bool is_behind = false;
    /// The caller may not switch it.
    bool is_refused = false;
    /// Connections that are in a link group and may use it, and how many of them have a kernel peer.
    std::size_t on_lanes = 0;
    std::size_t kernel_peers = 0;
};

/// Those that have had a TCP socket in `where`, or only `pid`. Given `set_off`, it sets each to that first.
std::vector<switched_process> visit_processes(const scope& where, std::optional<unsigned> pid,
                                              std::optional<bool> set_off);

/// Has every control thread read its process's setting again. Waits for none of them.
void call_control_threads();

}  // namespace usersmc::tools
