#include <array>

#include "core/engine/process/confinement.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

namespace {

/// libc has every thread make these calls, ours included.
template <class Real, class... Ids>
int change_ids(Real& function, Ids... ids) {
    confinement::prepare();
    return function(ids...);
}

template <class Real, class... Args>
int change_thread(Real& function, Args... args) {
    return as_libc([&] { return confinement::without_control_thread(call_of(function, args...)); });
}

}  // namespace

USERSMC_EXPORT int setuid(uid_t user) noexcept {
    return change_ids(real::setuid, user);
}

USERSMC_EXPORT int seteuid(uid_t user) noexcept {
    return change_ids(real::seteuid, user);
}

USERSMC_EXPORT int setreuid(uid_t actual, uid_t effective) noexcept {
    return change_ids(real::setreuid, actual, effective);
}

USERSMC_EXPORT int setresuid(uid_t actual, uid_t effective, uid_t saved) noexcept {
    return change_ids(real::setresuid, actual, effective, saved);
}

USERSMC_EXPORT int setgid(gid_t group) noexcept {
    return change_ids(real::setgid, group);
}

USERSMC_EXPORT int setegid(gid_t group) noexcept {
    return change_ids(real::setegid, group);
}

USERSMC_EXPORT int setregid(gid_t actual, gid_t effective) noexcept {
    return change_ids(real::setregid, actual, effective);
}

USERSMC_EXPORT int setresgid(gid_t actual, gid_t effective, gid_t saved) noexcept {
    return change_ids(real::setresgid, actual, effective, saved);
}

USERSMC_EXPORT int setgroups(size_t count, const gid_t* groups) noexcept {
    return change_ids(real::setgroups, count, groups);
}

USERSMC_EXPORT int chroot(const char* path) noexcept {
    return change_thread(real::chroot, path);
}

USERSMC_EXPORT int unshare(int flags) noexcept {
    return change_thread(real::unshare, flags);
}

USERSMC_EXPORT int setns(int fd, int type) noexcept {
    return change_thread(real::setns, fd, type);
}

USERSMC_EXPORT int capset(void* header, const void* data) noexcept {
    return static_cast<int>(syscall(SYS_capset, header, data));
}

USERSMC_EXPORT int pivot_root(const char* new_root, const char* old_root) noexcept {
    return static_cast<int>(syscall(SYS_pivot_root, new_root, old_root));
}

USERSMC_EXPORT int prctl(int option, ...) noexcept {
    va_list arguments;
    va_start(arguments, option);
    std::array<unsigned long, 4> words{};
    for (unsigned long& word : words) word = va_arg(arguments, unsigned long);
    va_end(arguments);
    const auto [a, b, c, d] = words;
    if (confinement::before_prctl(option, a, b)) return change_thread(real::prctl, option, a, b, c, d);
    return real::prctl(option, a, b, c, d);
}

USERSMC_EXPORT int setrlimit(__rlimit_resource_t resource, const rlimit* limit) noexcept {
    return as_libc(
        [&] { return confinement::set_limit(resource, limit, call_of(real::setrlimit, resource, limit)); });
}
USERSMC_ALIAS(setrlimit64, setrlimit);

USERSMC_EXPORT int prlimit(pid_t pid, __rlimit_resource resource, const rlimit* limit, rlimit* old) noexcept {
    return as_libc([&] {
        return confinement::set_limit_of(pid, resource, limit,
                                         call_of(real::prlimit, pid, resource, limit, old));
    });
}
USERSMC_ALIAS(prlimit64, prlimit);
