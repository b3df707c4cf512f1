// The steps of scenarios that Python cannot take: vfork, clone, sandboxes and va_list.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <cstdarg>
#include <vector>

#include "base/sys.hpp"
#include "tests/native/kernel_view.hpp"
#include "tests/native/program.hpp"

extern "C" int __vdprintf_chk(int fd, int flag, const char* format, va_list arguments);

namespace {
using namespace testing;

/// What a child does with its parent's socket: gives it to `command` as 0 and 1, or else just closes it.
struct errand {
    int fd;
    const char* command;
};

int run_errand(void* argument) {
    const auto [fd, command] = *static_cast<errand*>(argument);
    if (command != nullptr) {
        dup2(fd, 0);
        dup2(fd, 1);
    }
    close(fd);
    // The socket's number now means something else in the child only.
    if (open("/dev/null", O_WRONLY) < 0 || dup2(2, fd) < 0) _exit(1);
    if (command != nullptr) execl("/bin/sh", "sh", "-c", command, nullptr);
    _exit(0);
}

/// Kills the process at any call but those that a plain echo loop and the memory allocator make.
void enter_sandbox(bool by_syscall) {
    std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const unsigned allowed : {SYS_read, SYS_write, SYS_ppoll, SYS_close, SYS_exit_group, SYS_brk,
                                   SYS_munmap, SYS_clock_gettime}) {
        filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed, 0, 1));
        filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    }
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
    const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
    const rlimit one{1, 1};
    checked(setrlimit(RLIMIT_NOFILE, &one), "setrlimit");
    checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    checked(by_syscall ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program)
                       : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program),
            "seccomp");
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
    const long result = usersmc::sys::raw(number, a, b, c, d, e, f);
    if (result < 0) errno = static_cast<int>(-result);
    return result < 0 ? -1 : result;
}

long kernel_byte_count(int fd) {
    return static_cast<long>(testing::kernel_byte_count(fd));
}

int errand_by_vfork(int fd, const char* command) {
    errand job{fd, command};
    const pid_t pid = vfork();
    if (pid == 0) run_errand(&job);
    return pid;
}

int errand_by_clone(int fd, const char* command, int flags) {
    alignas(64) static std::array<char, 1 << 18> stack;
    errand job{fd, command};
    return clone(run_errand, stack.data() + stack.size(), flags | SIGCHLD, &job);
}

[[noreturn]] void echo_in_sandbox(int fd, int by_syscall) {
    enter_sandbox(by_syscall != 0);
    for (std::array<char, 256> buffer{};;) {
        pollfd readable{fd, POLLIN, 0};
        checked(ppoll(&readable, 1, nullptr, nullptr), "ppoll");
        const ssize_t count = checked(read(fd, buffer.data(), buffer.size()), "read");
        if (count == 0) break;
        write_all(fd, buffer.data(), count);
    }
    close(fd);
    _exit(7);
}

int print_by_list(int fd, int fortified, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int count =
        fortified != 0 ? __vdprintf_chk(fd, 1, format, arguments) : vdprintf(fd, format, arguments);
    va_end(arguments);
    return count;
}
}
#pragma GCC visibility pop
