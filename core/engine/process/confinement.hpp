#pragma once
#include <sys/resource.h>

#include <cstdint>

#include "base/hidden_fd.hpp"
#include "core/engine/entry.hpp"
#include "core/engine/vfork.hpp"
#include "core/negotiate/control_thread.hpp"

/// What must happen when the program gives up privileges, paths or limits.
namespace usersmc::confinement {

/// Opens the run directory and the log while they can still be reached.
void prepare();
/// Call it before the program lowers a limit.
void before_limit(int resource, const rlimit* limit);
void after_limit(int resource);
/// Call it before prctl. Returns whether the option changes only the calling thread.
bool before_prctl(int option, unsigned long mode, unsigned long filter);

/// `call` is setrlimit or prlimit.
inline long set_limit(int resource, const rlimit* limit, kernel_call call) {
    if (!called_by_program()) return call();
    before_limit(resource, limit);
    const long result = inside([&] {
        // Hiding a descriptor raises the open-file limit for a moment, and would put the old one back.
        const descriptor_guard guard;
        return call();
    });
    after_limit(resource);
    return result;
}

/// prlimit, for any process.
inline long set_limit_of(int pid, int resource, const rlimit* limit, kernel_call call) {
    return limit == nullptr || (pid != 0 && pid != sys::getpid()) ? call() : set_limit(resource, limit, call);
}

/// Notices that a call has changed the root directory or the mount namespace, whichever call it was, and
/// leaves no descriptor of ours from which ".." leads out. For use while the control thread is paused.
class root_watch {
public:
    /// False where we must make no system call, or where the descriptors are not the ones that we know of.
    static bool is_possible() noexcept;

    static long around(kernel_call call) {
        long result = 0;
        bool keeps_run_directory = true;
        {
            // Holds forks up, whose children would keep the descriptors.
            const descriptor_guard guard;
            const place before = current_root();
            result = call();
            if (result >= 0) keeps_run_directory = follow(before);
        }
        if (!keeps_run_directory) give_up_run_directory();
        return result;
    }

private:
    struct place {
        std::uint64_t device = 0;
        /// 0 if it is not known.
        std::uint64_t inode = 0;
        std::uint64_t mount = 0;
    };
    static place current_root() noexcept;
    static bool follow(const place& before) noexcept;
    static void give_up_run_directory() noexcept;
};

/// For a call that changes the calling thread alone, or needs it to be the only one. The control thread is
/// started anew afterwards, so it never keeps what the program has given up.
inline long without_control_thread(kernel_call call) {
    prepare();
    if (!root_watch::is_possible()) return call();
    return inside([&] {
        const control_thread::pause stopped;
        return root_watch::around(call);
    });
}

}  // namespace usersmc::confinement
