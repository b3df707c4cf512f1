#pragma once
#include <sys/resource.h>

#include "base/hidden_fd.hpp"
#include "core/handshake/control_thread.hpp"
#include "preload/runtime/entry.hpp"
#include "preload/runtime/vfork.hpp"

/// What must happen when the program gives up privileges, paths or limits.
namespace usersmc::confinement {

/// Opens the run directory and the log while they can still be reached.
void prepare();
/// Call it before the program lowers a limit.
void before_limit(int resource, const rlimit* limit);
void after_limit(int resource);
/// Call it before prctl. Returns whether the option changes only the calling thread.
bool before_prctl(int option, unsigned long mode, unsigned long filter);

/// `call` is libc's setrlimit or prlimit.
template <class Call>
int set_limit(int resource, const rlimit* limit, Call call) {
    if (!called_by_program()) return call();
    before_limit(resource, limit);
    const long result = inside([&] {
        // Hiding a descriptor raises the open-file limit for a moment, and would put the old one back.
        const descriptor_guard guard;
        return from_libc(call());
    });
    after_limit(resource);
    return to_libc_int(result);
}

/// For a call that changes the calling thread alone, or needs it to be the only one. The control thread is
/// started anew afterwards, so it never keeps what the program has given up. `call` is as libc's.
template <class Call>
long without_control_thread(Call call) {
    prepare();
    if (!called_by_program() || !control_thread::is_running() || vfork_child::is_running()) return call();
    return to_libc(inside([&] {
        const control_thread::pause stopped;
        return from_libc(call());
    }));
}

}  // namespace usersmc::confinement
