#pragma once
#include <cstdint>
#include <map>
#include <string>

namespace usersmc::tools {

/// A process publishes the ID that it has in its own PID namespace. This gives the one that it has in ours.
class process_ids {
public:
    process_ids();
    /// `published` itself, unless a process in a nested namespace is seen to have that status file open.
    std::uint32_t of(const std::string& status_file, std::uint32_t published);

private:
    /// From the innermost ID to ours, for those whose descriptors have yet to be listed.
    std::multimap<std::uint32_t, std::uint32_t> nested_;
    std::map<std::string, std::uint32_t> holders_;
};

}  // namespace usersmc::tools
