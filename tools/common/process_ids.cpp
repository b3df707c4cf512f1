#include "tools/common/process_ids.hpp"

#include <fmt/core.h>

#include <fstream>
#include <iterator>
#include <sstream>

#include "core/diag/status_format.hpp"
#include "tools/common/snapshot.hpp"

namespace usersmc::tools {
namespace {

/// From our namespace inwards.
std::vector<std::uint32_t> ids_of(const std::filesystem::path& process) {
    constexpr std::string_view label = "NSpid:";
    std::ifstream status{process / "status"};
    for (std::string line; std::getline(status, line);) {
        if (!line.starts_with(label)) continue;
        std::istringstream numbers{line.substr(label.size())};
        return {std::istream_iterator<std::uint32_t>{numbers}, {}};
    }
    return {};
}

}  // namespace

process_ids::process_ids() {
    std::error_code ignored;
    for (const std::filesystem::path& process : entries_of("/proc", "", ignored)) {
        const std::vector<std::uint32_t> ids = ids_of(process);
        if (ids.size() > 1) nested_.emplace(ids.back(), ids.front());
    }
}

std::uint32_t process_ids::of(const std::string& status_file, std::uint32_t published) {
    const std::string own_files = fmt::format("{}{}.", diag::status_prefix, published);
    while (const auto process = nested_.extract(published)) {
        std::error_code ignored;
        for (const auto& link : entries_of(fmt::format("/proc/{}/fd", process.mapped()), "", ignored)) {
            const std::string name = std::filesystem::read_symlink(link, ignored).filename();
            if (name.starts_with(own_files)) holders_[name] = process.mapped();
        }
    }
    const auto holder = holders_.find(status_file);
    return holder != holders_.end() ? holder->second : published;
}

}  // namespace usersmc::tools
