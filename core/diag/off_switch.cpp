#include "core/diag/off_switch.hpp"

#include <fcntl.h>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/status_file.hpp"

namespace usersmc::diag::off_switch {

bool has_marker(int directory, net_cookie net, uid_t user) noexcept {
    struct stat status {};
    return sys::call(SYS_newfstatat, directory, marker_name(net, user).c_str(), &status,
                     AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && status.st_uid == user && status.st_nlink == 1 && status.st_size == 0;
}

bool refresh() noexcept {
    const descriptor_guard guard;
    last_read.store((status_file::permissions() & mode_bit) != 0, std::memory_order_relaxed);
    return is_off();
}

void follow_markers(net_cookie net) noexcept {
    const descriptor_guard guard;
    const auto is_marked = [&, user = static_cast<uid_t>(sys::call(SYS_geteuid))] {
        const int directory = config::run_directory::fd_if_open();
        return has_marker(directory, net, user) || (user != 0 && has_marker(directory, net, 0));
    };
    if (!is_marked()) return;
    const mode_t before = status_file::permissions();
    status_file::set_permissions(before | mode_bit);
    // smc_switch auto removes the marker first, and may have passed this file just now.
    if (!is_marked()) status_file::set_permissions(before);
    refresh();
}

}  // namespace usersmc::diag::off_switch
