#pragma once
#include <filesystem>

namespace usersmc::option {

/// An open directory of the cgroup v2 hierarchy.
class cgroup {
public:
    /// `name` is a directory, or a path below the hierarchy's root as /proc/PID/cgroup gives it; empty for
    /// the root. Throws std::runtime_error with a sentence for the user.
    explicit cgroup(const std::filesystem::path& name);
    cgroup(const cgroup&) = delete;
    cgroup& operator=(const cgroup&) = delete;
    ~cgroup();

    /// Waits a few seconds for another smc_option to finish here. Anybody can lock the directory, so it then
    /// goes on regardless.
    void take_turn() const;
    [[nodiscard]] int fd() const noexcept { return fd_; }
    [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

private:
    std::filesystem::path path_;
    int fd_;
};

}  // namespace usersmc::option
