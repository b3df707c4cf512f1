#pragma once
#include <string_view>

#include "base/address.hpp"
#include "core/config/settings.hpp"
#include "core/diag/log_line.hpp"
#include "core/diag/rate_limiter.hpp"

/// The log. Any thread may write to it, in a signal handler too. Writing takes the descriptor guard.
namespace usersmc::diag {

using level = config::log_level;

inline bool logs(level wanted) noexcept {
    return wanted <= config::current().log;
}

/// Finishes the line and writes it with one call, whatever the level.
void write_to_log(log_line& line) noexcept;
void log_event(level severity, std::string_view event, net_cookie net, std::string_view detail,
               std::uint64_t dropped = 0) noexcept;

/// `event=EVENT level=… net=… pid=… detail="PARTS"`, with parts as fixed_text takes them. A `net` of 0
/// stands for the calling thread's namespace.
template <class... Parts>
void log(level severity, std::string_view event, net_cookie net, const Parts&... parts) noexcept {
    if (logs(severity)) log_event(severity, event, net, fixed_text<511>::of(parts...).view());
}

/// For lines that a peer can provoke. The next line after a gap says how many were `dropped`.
template <class... Parts>
void log(rate_limiter& limit, level severity, std::string_view event, net_cookie net,
         const Parts&... parts) noexcept {
    if (!logs(severity)) return;
    if (const auto dropped = limit.admit(clock_now())) {
        log_event(severity, event, net, fixed_text<511>::of(parts...).view(), *dropped);
    }
}

/// Opens SMC_LOG_FILE now rather than at the first line.
void open_log() noexcept;

}  // namespace usersmc::diag
