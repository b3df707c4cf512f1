#pragma once
#include <vector>

#include "tools/common/scope.hpp"
#include "tools/common/status_reader.hpp"
#include "tools/smcss/tcp_table.hpp"

namespace usersmc::tools {

struct smcss_options {
    bool all = false;
    bool listening = false;
    bool debug = false;
    bool window = false;
    bool smcr = false;
    bool smcd = false;
    bool wide = false;
    bool explain = false;
    bool json = false;
};

/// One line of smcss. It points into the processes that it was selected from.
struct socket_entry {
    const process_status* process;
    const diag::connection_status* status;
    bool is_listener;
    diag::verdict outcome;
    tcp_socket kernel;
    /// Null unless it is in one.
    const diag::link_group_status* group = nullptr;
    const diag::link_status* link = nullptr;
};

std::vector<socket_entry> select_sockets(const std::vector<process_status>& processes, const scope& where,
                                         const smcss_options& options);

void print_text(const std::vector<socket_entry>& entries, const scope& where, const smcss_options& options);
void print_as_json(const std::vector<socket_entry>& entries, const scope& where);

/// Redraws the connections with their rates, busiest first, `count` times or for ever if that is 0.
void watch(const scope& where, const smcss_options& options, unsigned interval_ms, unsigned count);

}  // namespace usersmc::tools
