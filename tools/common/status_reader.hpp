#pragma once
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/diag/status_format.hpp"

namespace usersmc::tools {

/// What one process has published.
struct process_status {
    std::uint32_t pid = 0;
    std::uint32_t uid = 0;
    std::string name;
    bool is_alive = true;
    std::vector<diag::connection_status> connections;
    std::vector<diag::connection_status> listeners;
    std::vector<diag::link_group_status> groups;
    std::vector<diag::link_status> links;
    std::vector<diag::counts_status> counts;
    std::vector<diag::fallbacks_status> fallbacks;
};

/// `name/pid`, for a table.
std::string process_text(const process_status& process);

/// The message completes "cannot read FILE: …".
struct unreadable_status : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Decodes a copy of a status file, leaving out records in mid-change. Throws unreadable_status.
process_status parse_status(std::string_view bytes);
/// Copies a status file that may be changing, with the records themselves where they are in sight, and
/// without ever waiting for its process.
std::string copy_status(int fd);
/// Up to `limit` bytes from the start of a regular file.
std::string read_file(int fd, std::size_t limit);

}  // namespace usersmc::tools
