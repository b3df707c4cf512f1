#pragma once
#include <sys/stat.h>

#include <atomic>

#include "base/address.hpp"
#include "base/fixed_text.hpp"

/// The process's side of smc_switch.
///
/// A running process is off while its status file has `mode_bit`, which the kernel lets only the file's owner
/// and root change, and which can be read from inside a jail. A process that starts later finds a *marker* in
/// the run directory, and sets the bit itself.
namespace usersmc::diag::off_switch {

inline constexpr mode_t mode_bit = S_IXUSR;
inline constexpr std::string_view marker_prefix = "off.";

/// A marker holds for the processes of `user` in one namespace, and root's for everybody's.
inline fixed_text<63> marker_name(net_cookie net, uid_t user) noexcept {
    return fixed_text<63>::of(marker_prefix, net, '.', user);
}
/// Anybody can make a file of that name, or link one to it.
bool has_marker(int directory, net_cookie net, uid_t user) noexcept;

// A cache of the bit, written under the descriptor guard. It orders nothing: the control thread visits every
// connection after a change.
inline constinit std::atomic<bool> last_read{false};

inline bool is_off() noexcept {
    return last_read.load(std::memory_order_relaxed);
}
/// Reads the bit again, and returns it.
bool refresh() noexcept;
/// At the process's first socket in `net`, once that namespace has records in its status file.
void follow_markers(net_cookie net) noexcept;

}  // namespace usersmc::diag::off_switch
