#include "preload/process/confinement.hpp"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "core/diag/process.hpp"
#include "core/handshake/board.hpp"
#include "core/handshake/discovery.hpp"
#include "preload/process/escape.hpp"
#include "preload/process/lifetime.hpp"
#include "preload/table/table.hpp"

namespace usersmc::confinement {
namespace {

bool may_need_lanes() noexcept {
    return called_by_program() && escape::ban() == diag::reason::none && !vfork_child::is_running();
}

}  // namespace

void prepare() {
    if (!may_need_lanes()) return;
    inside([] {
        diag::prepare();
        discovery::prepare();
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
    if (resource == RLIMIT_FSIZE && may_need_lanes()) board::limits_changed();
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

}  // namespace usersmc::confinement
