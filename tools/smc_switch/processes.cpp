#include "tools/smc_switch/processes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "core/config/files.hpp"
#include "core/diag/off_switch.hpp"
#include "core/diag/sweep.hpp"
#include "tools/common/process_ids.hpp"
#include "tools/common/snapshot.hpp"

namespace usersmc::tools {
namespace {

using diag::off_switch::mode_bit;

bool is_stopped(std::uint32_t pid) {
    std::array<char, 256> buffer{};
    const std::string_view line =
        config::brief_file{AT_FDCWD, fmt::format("/proc/{}/stat", pid).c_str(), O_RDONLY}.read(buffer);
    const std::string_view rest = line.substr(line.rfind(')') + 1);
    return rest.starts_with(" T") || rest.starts_with(" t");
}

void count_connections(const process_status& status, const scope& where, switched_process& into) {
    for (const diag::connection_status& each : status.connections) {
        if (each.link_group == 0 || !where.contains(each.net)) continue;
        const bool is_on_lanes = each.why == diag::reason::none;
        into.on_lanes += is_on_lanes ? 1 : 0;
        into.kernel_peers += each.has_kernel_peer;
        const bool is_behind =
            into.is_off ? is_on_lanes && each.has_kernel_peer == 0 : each.why == diag::reason::switched_off;
        into.is_behind = into.is_behind || is_behind;
    }
}

}  // namespace

std::vector<switched_process> visit_processes(const scope& where, std::optional<unsigned> pid,
                                              std::optional<bool> set_off) {
    std::vector<switched_process> found;
    process_ids ids;
    for_each_run_file(diag::status_prefix, [&](const std::string& name, int fd) {
        struct stat file {};
        if (!diag::is_in_use(fd) || fstat(fd, &file) != 0) return;
        try {
            process_status status = parse_status(copy_status(fd));
            status.pid = ids.of(name, status.pid);
            const auto is_here = [&](const diag::counts_status& counts) {
                return where.contains(counts.net);
            };
            if (std::ranges::none_of(status.counts, is_here) || pid.value_or(status.pid) != status.pid)
                return;
            switched_process one{status.pid, status.name, (file.st_mode & mode_bit) != 0,
                                 is_stopped(status.pid)};
            if (set_off && one.is_off != *set_off) {
                // Somebody could have linked another file of the caller's to this name.
                one.is_refused =
                    file.st_nlink != 1 || fchmod(fd, (file.st_mode & ACCESSPERMS) ^ mode_bit) != 0;
                if (!one.is_refused) one.is_off = *set_off;
            }
            count_connections(status, where, one);
            found.push_back(std::move(one));
        } catch (const unreadable_status& error) {
            warn_unreadable(name, error.what());
        }
    });
    std::ranges::sort(found, {}, &switched_process::pid);
    return found;
}

void call_control_threads() {
    for (const std::filesystem::path& directory : run_directories()) {
        std::error_code ignored;
        for (const std::filesystem::path& path : entries_of(directory, "p.", ignored)) {
            // By descriptor, since the path may be too long for an address, or a link to some other socket.
            const config::brief_file entry{AT_FDCWD, path.c_str(), O_PATH | O_NOFOLLOW};
            if (!S_ISSOCK(entry.status().st_mode)) continue;
            sockaddr_un address{.sun_family = AF_UNIX};
            fmt::format("/proc/self/fd/{}", entry.get()).copy(address.sun_path, sizeof address.sun_path - 1);
            const config::brief_file caller{
                [] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }};
            sys::call(SYS_connect, caller.get(), &address, sizeof address);
        }
    }
}

}  // namespace usersmc::tools
