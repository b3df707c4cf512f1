// Every other call by which libc issues a descriptor. Each name goes to its own next definition, since a
// library behind us may build one of them on another.
#include "preload/libc/making.hpp"
#include "preload/libc/real.hpp"

using namespace usersmc;

namespace {

template <class Kernel>
int issue_pair(const int* pair, Kernel kernel) {
    before_issuing();
    const int result = kernel();
    if (result == 0) {
        issued(pair[0]);
        issued(pair[1]);
    }
    return result;
}

bool takes_mode(int flags) noexcept {
    return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
}

}  // namespace

#define USERSMC_ISSUES(type, name, parameters, ...) \
    USERSMC_EXPORT type name parameters {           \
        before_issuing();                           \
        return issued(real::name(__VA_ARGS__));     \
    }

/// For the calls whose last named parameter is `flags`, which says whether a mode follows.
#define USERSMC_OPENS(name, parameters, ...)                                   \
    USERSMC_EXPORT int name parameters {                                       \
        va_list arguments;                                                     \
        va_start(arguments, flags);                                            \
        const mode_t mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0; \
        va_end(arguments);                                                     \
        before_issuing();                                                      \
        return issued(real::name(__VA_ARGS__, mode));                          \
    }

// clang-format off
USERSMC_OPENS(open, (const char* path, int flags, ...), path, flags)
USERSMC_OPENS(open64, (const char* path, int flags, ...), path, flags)
USERSMC_OPENS(openat, (int directory, const char* path, int flags, ...), directory, path, flags)
USERSMC_OPENS(openat64, (int directory, const char* path, int flags, ...), directory, path, flags)
USERSMC_ISSUES(int, __open_2, (const char* path, int flags), path, flags)
USERSMC_ISSUES(int, __open64_2, (const char* path, int flags), path, flags)
USERSMC_ISSUES(int, __openat_2, (int directory, const char* path, int flags), directory, path, flags)
USERSMC_ISSUES(int, __openat64_2, (int directory, const char* path, int flags), directory, path, flags)
USERSMC_ISSUES(int, creat, (const char* path, mode_t mode), path, mode)
USERSMC_ISSUES(int, creat64, (const char* path, mode_t mode), path, mode)
USERSMC_ISSUES(int, open_by_handle_at, (int mount, file_handle* handle, int flags), mount, handle, flags)

USERSMC_ISSUES(int, mkstemp, (char* pattern), pattern)
USERSMC_ISSUES(int, mkstemp64, (char* pattern), pattern)
USERSMC_ISSUES(int, mkostemp, (char* pattern, int flags), pattern, flags)
USERSMC_ISSUES(int, mkostemp64, (char* pattern, int flags), pattern, flags)
USERSMC_ISSUES(int, mkstemps, (char* pattern, int suffix), pattern, suffix)
USERSMC_ISSUES(int, mkstemps64, (char* pattern, int suffix), pattern, suffix)
USERSMC_ISSUES(int, mkostemps, (char* pattern, int suffix, int flags), pattern, suffix, flags)
USERSMC_ISSUES(int, mkostemps64, (char* pattern, int suffix, int flags), pattern, suffix, flags)

USERSMC_ISSUES(int, memfd_create, (const char* name, unsigned flags) noexcept, name, flags)
USERSMC_ISSUES(int, shm_open, (const char* name, int flags, mode_t mode), name, flags, mode)
USERSMC_ISSUES(int, __mq_open_2, (const char* name, int flags) noexcept, name, flags)
USERSMC_ISSUES(int, signalfd, (int fd, const sigset_t* mask, int flags) noexcept, fd, mask, flags)
USERSMC_ISSUES(int, inotify_init, () noexcept)
USERSMC_ISSUES(int, inotify_init1, (int flags) noexcept, flags)
USERSMC_ISSUES(int, fanotify_init, (unsigned flags, unsigned file_flags) noexcept, flags, file_flags)
USERSMC_ISSUES(int, posix_openpt, (int flags), flags)
USERSMC_ISSUES(int, getpt, ())

USERSMC_ISSUES(FILE*, fopen, (const char* path, const char* mode), path, mode)
USERSMC_ISSUES(FILE*, fopen64, (const char* path, const char* mode), path, mode)
USERSMC_ISSUES(FILE*, tmpfile, ())
USERSMC_ISSUES(FILE*, tmpfile64, ())
USERSMC_ISSUES(FILE*, setmntent, (const char* path, const char* mode) noexcept, path, mode)
USERSMC_ISSUES(DIR*, opendir, (const char* path), path)
// clang-format on

USERSMC_ALIAS(__open, open);
USERSMC_ALIAS(__open64, open64);

USERSMC_EXPORT mqd_t mq_open(const char* name, int flags, ...) noexcept {
    va_list arguments;
    va_start(arguments, flags);
    const bool creates = (flags & O_CREAT) != 0;
    const mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
    mq_attr* const attributes = creates ? va_arg(arguments, mq_attr*) : nullptr;
    va_end(arguments);
    before_issuing();
    return issued(real::mq_open(name, flags, mode, attributes));
}

USERSMC_EXPORT int pipe(int pair[2]) noexcept {
    return issue_pair(pair, [&] { return real::pipe(pair); });
}
USERSMC_ALIAS(__pipe, pipe);

USERSMC_EXPORT int pipe2(int pair[2], int flags) noexcept {
    return issue_pair(pair, [&] { return real::pipe2(pair, flags); });
}

USERSMC_EXPORT int socketpair(int domain, int type, int protocol, int pair[2]) noexcept {
    return issue_pair(pair, [&] { return real::socketpair(domain, type, protocol, pair); });
}

USERSMC_EXPORT int openpty(int* master, int* slave, char* name, const termios* settings,
                           const winsize* size) noexcept {
    const int result = real::openpty(master, slave, name, settings, size);
    if (result == 0) {
        issued(*master);
        issued(*slave);
    }
    return result;
}

USERSMC_EXPORT int forkpty(int* master, char* name, const termios* settings, const winsize* size) noexcept {
    const int child = real::forkpty(master, name, settings, size);
    if (child > 0) issued(*master);
    return child;
}

// libc has these from 2.36 on, as bare system calls.

USERSMC_EXPORT int pidfd_open(pid_t pid, unsigned flags) noexcept {
    return static_cast<int>(syscall(SYS_pidfd_open, pid, flags));
}

USERSMC_EXPORT int fsopen(const char* type, unsigned flags) noexcept {
    return static_cast<int>(syscall(SYS_fsopen, type, flags));
}

USERSMC_EXPORT int fsmount(int context, unsigned flags, unsigned attributes) noexcept {
    return static_cast<int>(syscall(SYS_fsmount, context, flags, attributes));
}

USERSMC_EXPORT int fspick(int directory, const char* path, unsigned flags) noexcept {
    return static_cast<int>(syscall(SYS_fspick, directory, path, flags));
}

USERSMC_EXPORT int open_tree(int directory, const char* path, unsigned flags) noexcept {
    return static_cast<int>(syscall(SYS_open_tree, directory, path, flags));
}
