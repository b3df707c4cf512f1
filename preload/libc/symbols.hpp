#pragma once

/// Every libc function that we interpose and also call. Entry points that only forward to one of these
/// (aliases, `_chk` and 64-bit names, the `execl` family) are declared beside it.
// clang-format off
#define USERSMC_REAL_FUNCTIONS(X) \
    X(socket) X(listen) X(accept) X(accept4) X(connect) X(shutdown) X(getpeername) X(getsockopt) X(setsockopt) \
    X(read) X(readv) X(recv) X(recvfrom) X(recvmsg) X(recvmmsg) X(preadv2) \
    X(write) X(writev) X(send) X(sendto) X(sendmsg) X(sendmmsg) X(pwritev2) X(sendfile) X(splice) \
    X(poll) X(ppoll) X(select) X(pselect) \
    X(epoll_create) X(epoll_create1) X(epoll_ctl) X(epoll_wait) X(epoll_pwait) X(epoll_pwait2) \
    X(eventfd) X(timerfd_create) \
    X(close) X(close_range) X(closefrom) X(dup) X(dup2) X(dup3) X(fcntl) X(ioctl) \
    X(fdopen) X(fclose) X(freopen) X(vdprintf) X(__vdprintf_chk) X(aio_read) X(aio_write) X(lio_listio) \
    X(_Fork) X(vfork) X(clone) X(system) X(popen) X(posix_spawn) X(posix_spawnp) X(_exit) X(pthread_exit) \
    X(execve) X(execveat) X(fexecve) X(execv) X(execvp) X(execvpe) \
    X(posix_spawn_file_actions_init) X(posix_spawn_file_actions_adddup2) X(posix_spawn_file_actions_addclose) \
    X(posix_spawn_file_actions_addclosefrom_np) X(posix_spawn_file_actions_destroy) \
    X(setuid) X(seteuid) X(setreuid) X(setresuid) X(setgid) X(setegid) X(setregid) X(setresgid) X(setgroups) \
    X(prctl) X(chroot) X(unshare) X(setns) X(setrlimit) X(prlimit) \
    X(sigaction) X(signal) X(sysv_signal) X(sigset) X(syscall) \
    X(dlopen) X(dlmopen) X(dlsym) X(dlvsym) X(dl_iterate_phdr) \
    X(open) X(open64) X(openat) X(openat64) X(__open_2) X(__open64_2) X(__openat_2) X(__openat64_2) \
    X(creat) X(creat64) X(open_by_handle_at) X(pipe) X(pipe2) X(socketpair) \
    X(mkstemp) X(mkstemp64) X(mkostemp) X(mkostemp64) X(mkstemps) X(mkstemps64) X(mkostemps) X(mkostemps64) \
    X(memfd_create) X(shm_open) X(mq_open) X(__mq_open_2) X(signalfd) \
    X(inotify_init) X(inotify_init1) X(fanotify_init) X(posix_openpt) X(getpt) X(openpty) X(forkpty) \
    X(fopen) X(fopen64) X(tmpfile) X(tmpfile64) X(setmntent) X(opendir)

/// Those that libc may lack.
#define USERSMC_NEWER_FUNCTIONS(X) X(pidfd_spawn) X(pidfd_spawnp)
// clang-format on
