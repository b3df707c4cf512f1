#include "core/engine/process/confinement.hpp"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "core/config/run_directory.hpp"
#include "core/diag/process.hpp"
#include "core/diag/status_file.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/lifetime.hpp"
#include "core/engine/table/table.hpp"
#include "core/engine/wait/settling.hpp"
#include "core/negotiate/discovery.hpp"
#include "core/negotiate/peer_registry.hpp"

namespace usersmc::confinement {
namespace {

bool may_need_lanes() noexcept {
    return called_by_program() && escape::ban() == diag::reason::none && !vfork_child::is_running();
}

/// With any part of a segment mapped, code that is no longer trusted could map the rest.
void leave_inherited_lanes() noexcept {
    const instant began = clock_now();
    for_each_descriptor<socket_entry>([&](int /*fd*/, socket_entry& ours) {
        if (!ours.is_involved()) return;
        std::unique_lock guard{ours};
        const stream& lanes = ours.current_stream();
        if (lanes.hints != nullptr && !lanes.is_served) settle(guard, stream::purpose::hand_over, began);
    });
}

}  // namespace

void prepare() {
    if (!may_need_lanes()) return;
    inside([] {
        diag::prepare();
        discovery::prepare();
        leave_inherited_lanes();
    });
}

void before_limit(int resource, const rlimit* limit) {
    // Servers forbid new threads with a limit of 0 or 1. Higher ones count the user's other processes too.
    constexpr rlim_t forbidding = 64;
    if (resource != RLIMIT_NPROC || limit == nullptr || limit->rlim_cur > forbidding) return;
    if (!may_need_lanes() || table.next(0) < 0) return;
    prepare();
    inside([] { control_thread::start(); });
}

void after_limit(int resource) {
    if (resource == RLIMIT_FSIZE && may_need_lanes()) peer_registry::limits_changed();
    if (resource != RLIMIT_NOFILE || !may_need_lanes() || !control_thread::is_running()) return;
    inside([] {
        // Peers cannot be moved to other numbers. Connections find them again, as far as the share goes.
        if (hidden_fd::exceeds_share()) control_thread::pause{}.tear_down();
    });
}

bool before_prctl(int option, unsigned long mode, unsigned long filter) {
    // Libraries probe for seccomp with no filter.
    if (option == PR_SET_SECCOMP && (mode == SECCOMP_MODE_STRICT || filter != 0) && called_by_program()) {
        inside(lifetime::before_seccomp);
    }
    // Not PR_SET_NO_NEW_PRIVS: our thread never execs, and servers set it after they have forbidden new
    // threads.
    return option == PR_SET_KEEPCAPS || option == PR_SET_SECUREBITS || option == PR_CAPBSET_DROP ||
           (option == PR_CAP_AMBIENT && mode != PR_CAP_AMBIENT_IS_SET);
}

bool root_watch::is_possible() noexcept {
    return called_by_program() && escape::ban() != diag::reason::seccomp && !vfork_child::is_running();
}

root_watch::place root_watch::current_root() noexcept {
    struct statx root {};
    sys::call(SYS_statx, AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &root);
    return {std::uint64_t{root.stx_dev_major} << 32U | root.stx_dev_minor, root.stx_ino, root.stx_mnt_id};
}

bool root_watch::follow(const place& before) noexcept {
    const place now = current_root();
    const bool is_same_directory = now.inode != 0 && now.inode == before.inode && now.device == before.device;
    if (is_same_directory && now.mount == before.mount) return true;
    if (!is_same_directory) hidden_fd::close_directories(config::run_directory::fd_if_open());
    // Also in a new mount namespace with the same root: only one of its own mounts can be detached later.
    return config::run_directory::follow_new_root();
}

void root_watch::give_up_run_directory() noexcept {
    if (escape::ban() == diag::reason::none) {
        diag::status_file::prepare();
        control_thread::pause::prepare_for_confinement();
    }
    config::run_directory::give_up_if_outside();
}

}  // namespace usersmc::confinement
