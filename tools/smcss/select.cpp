#include <fmt/core.h>

#include "tools/smcss/listing.hpp"

namespace usersmc::tools {
namespace {

/// Reads each namespace's sockets once.
class kernel_view {
public:
    explicit kernel_view(const scope& where) : own_{where.own()} {}

    tcp_socket look_up(const process_status& process, const diag::connection_status& status,
                       bool is_listener) {
        const auto [place, is_new] = tables_.try_emplace(status.net);
        if (is_new) {
            place->second = read_tcp_table(status.net == own_ ? "/proc/self/net"
                                                              : fmt::format("/proc/{}/net", process.pid));
        }
        const tcp_table& sockets = place->second;
        if (const auto found = sockets.find({status.local, status.peer}); found != sockets.end())
            return found->second;
        if (is_listener) return {"LISTEN", "---", process.uid};
        // A socket that was reset leaves the table. But a process need not be in its socket's namespace.
        const bool is_gone = status.net == own_ && !sockets.empty();
        return {is_gone ? "CLOSED" : "ACTIVE", is_gone ? "---" : "<->", process.uid};
    }

private:
    net_cookie own_;
    std::map<net_cookie, tcp_table> tables_;
};

void find_group(socket_entry& entry) {
    const std::uint32_t id = entry.status->link_group;
    for (const auto& group : entry.process->groups) {
        if (group.id == id) entry.group = &group;
    }
    for (const auto& link : entry.process->links) {
        const bool is_better = entry.link == nullptr || entry.link->state != diag::link_state::active;
        if (link.link_group == id && is_better) entry.link = &link;
    }
}

}  // namespace

std::vector<socket_entry> select_sockets(const std::vector<process_status>& processes, const scope& where,
                                         const smcss_options& options) {
    kernel_view kernel{where};
    std::vector<socket_entry> entries;
    const bool wants_listeners = options.listening || (options.all && !options.smcr && !options.smcd);
    for (const process_status& process : processes) {
        for (const auto& status : process.listeners) {
            if (!wants_listeners) break;
            entries.push_back({&process, &status, true, {}, kernel.look_up(process, status, true)});
        }
        if (options.listening) continue;
        for (const auto& status : process.connections) {
            const diag::verdict outcome = diag::verdict_on(status, false);
            if (options.smcr && outcome.transport != diag::mode::smcr) continue;
            if (options.smcd && outcome.transport != diag::mode::smcd) continue;
            socket_entry entry{&process, &status, false, outcome, kernel.look_up(process, status, false)};
            if (status.link_group != 0) find_group(entry);
            if (options.all || entry.kernel.state != "INIT") entries.push_back(entry);
        }
    }
    return entries;
}

}  // namespace usersmc::tools
