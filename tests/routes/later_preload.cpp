// A library that is preloaded behind usersmc. It wraps send, and stands in for a libc that has pidfd_spawn.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

int sends = 0;
// Found before anything can lead these calls through usersmc, as libc's internal ones are not.
const auto spawn_by_path = reinterpret_cast<decltype(&posix_spawn)>(dlsym(RTLD_NEXT, "posix_spawn"));
const auto spawn_by_name = reinterpret_cast<decltype(&posix_spawnp)>(dlsym(RTLD_NEXT, "posix_spawnp"));

template <class... Args>
int spawn_with_pidfd(decltype(&posix_spawn) spawn, int* pidfd, Args... args) {
    pid_t child = 0;
    const int error = spawn(&child, args...);
    if (error == 0) *pidfd = static_cast<int>(syscall(SYS_pidfd_open, child, 0));
    return error;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ssize_t send(int fd, const void* bytes, size_t size, int flags) {
    ++sends;
    return reinterpret_cast<decltype(&send)>(dlsym(RTLD_NEXT, "send"))(fd, bytes, size, flags);
}

int wrapped_sends() {
    return sends;
}

int pidfd_spawn(int* pidfd, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const list[], char* const environment[]) {
    return spawn_with_pidfd(spawn_by_path, pidfd, path, actions, attributes, list, environment);
}

int pidfd_spawnp(int* pidfd, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const list[], char* const environment[]) {
    return spawn_with_pidfd(spawn_by_name, pidfd, file, actions, attributes, list, environment);
}
}
