// These start a program from inside libc. Only the descriptors that it inherits are affected.
#include <algorithm>
#include <array>
#include <climits>

#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "core/engine/process/hand_over.hpp"
#include "preload/libc/making.hpp"
#include "preload/libc/real.hpp"
#include "preload/routes/static_go.hpp"

using namespace usersmc;

namespace {

/// The file actions that are not yet destroyed, as far as there is room. libc's own list is private.
class action_log {
public:
    struct action {
        const posix_spawn_file_actions_t* owner = nullptr;
        bool duplicates = false;  ///< Otherwise it closes.
        int first = 0;
        int last = 0;
    };

    bool add(const action& added) noexcept {
        const std::lock_guard guard{lock_};
        auto* const free = std::ranges::find(actions_, nullptr, &action::owner);
        if (free != actions_.end()) *free = added;
        return free != actions_.end();
    }
    void forget(const posix_spawn_file_actions_t* owner) noexcept {
        const std::lock_guard guard{lock_};
        std::ranges::replace(actions_, owner, action{}, &action::owner);
    }
    auto copy() noexcept {
        const std::lock_guard guard{lock_};
        return actions_;
    }

private:
    mutex lock_;
    std::array<action, 32> actions_{};
};

constinit action_log file_actions;

int record(int result, const action_log::action& added) {
    if (result != 0 || !called_by_program()) return result;
    inside([&] {
        if (!file_actions.add(added) && added.duplicates)
            escape::descriptor(added.first, diag::reason::escaped_exec,
                               "given to another program by posix_spawn");
    });
    return result;
}

void before_spawn(const char* path, char* const* environment, const posix_spawn_file_actions_t* owner) {
    if (!called_by_program()) return;
    const entry stay;
    const auto actions = file_actions.copy();
    const auto is_named = [&](int fd, bool as_duplicated) {
        return owner != nullptr && std::ranges::any_of(actions, [&](const action_log::action& each) {
                   return each.owner == owner && each.duplicates == as_duplicated && each.first <= fd &&
                          fd <= each.last;
               });
    };
    hand_over::bequeath({path, environment, true}, [&](int fd) {
        return is_named(fd, true) || (hand_over::is_inheritable(fd) && !is_named(fd, false));
    });
}

bool spawn_in_host(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                   const posix_spawnattr_t* attributes, char* const* list, char* const* environment) {
    // The actions may change the directory.
    if (actions != nullptr && path != nullptr && path[0] != '/') return false;
    return static_go::try_start(
        path, list, environment,
        [&](const char* host, char* const* hosts_list, char* const* hosts_environment) {
            return real::posix_spawn(pid, host, actions, attributes, hosts_list, hosts_environment) == 0;
        });
}

/// `spawn` is missing only for a caller that was bound to us before newer_calls could prevent it.
template <class Real>
int spawn_with_pidfd(Real& spawn, int* pidfd, const char* program, const posix_spawn_file_actions_t* actions,
                     const posix_spawnattr_t* attributes, char* const* list, char* const* environment) {
    if (spawn.address() == nullptr) return ENOSYS;
    before_spawn(program, environment, actions);
    const int error = spawn(pidfd, program, actions, attributes, list, environment);
    if (error == 0 && pidfd != nullptr) issued(*pidfd);
    return error;
}

}  // namespace

USERSMC_EXPORT int system(const char* command) {
    before_spawn("sh", environ, nullptr);
    return real::system(command);
}

USERSMC_EXPORT FILE* popen(const char* command, const char* mode) {
    before_spawn("sh", environ, nullptr);
    return issued(real::popen(command, mode));
}

USERSMC_EXPORT int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, char* const list[],
                               char* const environment[]) {
    before_spawn(path, environment, actions);
    if (spawn_in_host(pid, path, actions, attributes, list, environment)) return 0;
    return real::posix_spawn(pid, path, actions, attributes, list, environment);
}

USERSMC_EXPORT int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, char* const list[],
                                char* const environment[]) {
    before_spawn(file, environment, actions);
    bool is_started = false;
    static_go::with_path_of(file, [&](const char* path) {
        is_started = spawn_in_host(pid, path, actions, attributes, list, environment);
    });
    return is_started ? 0 : real::posix_spawnp(pid, file, actions, attributes, list, environment);
}

USERSMC_EXPORT int pidfd_spawn(int* pidfd, const char* path, const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, char* const list[],
                               char* const environment[]) {
    return spawn_with_pidfd(real::pidfd_spawn, pidfd, path, actions, attributes, list, environment);
}

USERSMC_EXPORT int pidfd_spawnp(int* pidfd, const char* file, const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, char* const list[],
                                char* const environment[]) {
    return spawn_with_pidfd(real::pidfd_spawnp, pidfd, file, actions, attributes, list, environment);
}

USERSMC_EXPORT int posix_spawn_file_actions_init(posix_spawn_file_actions_t* actions) noexcept {
    if (called_by_program()) inside([&] { file_actions.forget(actions); });
    return real::posix_spawn_file_actions_init(actions);
}

USERSMC_EXPORT int posix_spawn_file_actions_destroy(posix_spawn_file_actions_t* actions) noexcept {
    if (called_by_program()) inside([&] { file_actions.forget(actions); });
    return real::posix_spawn_file_actions_destroy(actions);
}

USERSMC_EXPORT int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* actions, int fd,
                                                    int target) noexcept {
    return record(real::posix_spawn_file_actions_adddup2(actions, fd, target), {actions, true, fd, fd});
}

USERSMC_EXPORT int posix_spawn_file_actions_addclose(posix_spawn_file_actions_t* actions, int fd) noexcept {
    return record(real::posix_spawn_file_actions_addclose(actions, fd), {actions, false, fd, fd});
}

USERSMC_EXPORT int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions,
                                                            int first) noexcept {
    return record(real::posix_spawn_file_actions_addclosefrom_np(actions, first),
                  {actions, false, first, INT_MAX});
}
