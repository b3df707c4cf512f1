#include "tools/smc_switch/markers.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <stdexcept>

#include "core/config/files.hpp"
#include "core/diag/off_switch.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools::markers {
namespace {

namespace off_switch = diag::off_switch;

config::brief_file open_directory(const std::filesystem::path& path) {
    return {AT_FDCWD, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW};
}

}  // namespace

void place(net_cookie net) {
    open_run_directory();
    const auto name = off_switch::marker_name(net, geteuid());
    for (const std::filesystem::path& path : run_directories()) {
        const config::brief_file directory = open_directory(path);
        if (!directory || off_switch::has_marker(directory.get(), net, geteuid())) continue;
        unlinkat(directory.get(), name.c_str(), 0);
        const config::brief_file made{directory.get(), name.c_str(), O_RDONLY | O_CREAT | O_EXCL, S_IRUSR};
        if (made || off_switch::has_marker(directory.get(), net, geteuid())) continue;
        throw std::runtime_error{fmt::format(
            "cannot create {}: {}", printable((path / name.view()).native()),
            made.get() == -EEXIST ? "another user's file has that name" : config::error_text(made.get()))};
    }
}

void remove(net_cookie net) {
    const auto own = off_switch::marker_name(net, geteuid());
    const std::string prefix = fmt::format("{}{}.", off_switch::marker_prefix, net);
    for (const std::filesystem::path& path : run_directories()) {
        const config::brief_file directory = open_directory(path);
        std::error_code ignored;
        for (const std::filesystem::path& marker : entries_of(path, prefix, ignored)) {
            if (geteuid() == 0 || marker.filename() == own.view())
                unlinkat(directory.get(), marker.filename().c_str(), 0);
        }
    }
}

bool hold(net_cookie net) {
    const config::brief_file directory = open_directory(own_run_directory());
    return off_switch::has_marker(directory.get(), net, geteuid()) ||
           off_switch::has_marker(directory.get(), net, 0);
}

}  // namespace usersmc::tools::markers
