#include "core/diag/output_file.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "core/config/text.hpp"

namespace usersmc::diag {
namespace {

using config::path_text;

constexpr int most_links = 16;
constexpr int always = O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

/// Goes down an absolute path one name at a time, so that no check can be overtaken. Needs the guard.
class path_walk {
public:
    path_walk() noexcept = default;
    path_walk(const path_walk&) = delete;
    path_walk& operator=(const path_walk&) = delete;
    ~path_walk() { move_to(-EBADF); }

    long open(path_text path, int flags, mode_t mode) noexcept {
        for (int links = 0; links <= most_links;) {
            std::string_view rest = path.view();
            if (rest.starts_with('/')) start_at_root();
            if (place_ < 0) return place_;
            rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
            const bool is_last = rest.find('/') == std::string_view::npos;
            const auto name = fixed_text<256>::of(config::take_until(rest, "/"));
            if (is_last) {
                const int following = is_in_proc() ? 0 : O_NOFOLLOW;
                return sys::call(SYS_openat, place_, name.c_str(), flags | always | following, mode);
            }
            rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
            path_text next;
            if (const long result = step(name.c_str(), next); result < 0) return result;
            if (next.size() != 0) ++links;
            if ((next << rest).size() == sizeof(target_buffer) - 1) return -ENAMETOOLONG;
            path = next;
        }
        return -ELOOP;
    }

private:
    using target_buffer = std::array<char, 1024>;

    void start_at_root() noexcept {
        move_to(sys::call(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC));
        // In a user namespace root has another number.
        system_ = status_of(place_).st_uid;
        is_systems_ = belongs_to_system(status_of(place_));
    }

    /// Enters a directory, or stays and gives the target of a link that may be followed.
    long step(const char* name, path_text& target) noexcept {
        const long entry = sys::call(SYS_openat, place_, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (entry < 0) return entry;
        const struct stat status = status_of(static_cast<int>(entry));
        if (!S_ISLNK(status.st_mode)) {
            is_systems_ = is_systems_ && belongs_to_system(status);
            move_to(entry);
            return 0;
        }
        target_buffer text{};
        const long size = is_systems_ && status.st_uid == system_
                              ? sys::call(SYS_readlinkat, entry, "", text.data(), text.size() - 1)
                              : -ELOOP;
        sys::close(static_cast<int>(entry));
        target << std::string_view{text.data()} << '/';
        return size;
    }

    void move_to(long directory) noexcept {
        if (place_ >= 0) sys::close(place_);
        place_ = static_cast<int>(directory);
    }

    static struct stat status_of(int fd) noexcept {
        struct stat status {};
        sys::call(SYS_fstat, fd, &status);
        return status;
    }

    [[nodiscard]] bool belongs_to_system(const struct stat& status) const noexcept {
        return S_ISDIR(status.st_mode) && status.st_uid == system_ &&
               (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    }

    /// Only the kernel makes links there.
    [[nodiscard]] bool is_in_proc() const noexcept {
        struct statfs system {};
        return sys::call(SYS_fstatfs, place_, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    }

    int place_ = -ENOENT;
    uid_t system_ = 0;
    /// Nobody but the system's owner can change any directory so far.
    bool is_systems_ = false;
};

}  // namespace

config::brief_file open_output(const path_text& path, int flags, mode_t mode) noexcept {
    if (path.view() == "/dev/stdout" || path.view() == "/dev/stderr")
        return {AT_FDCWD, path.c_str(), flags, mode};
    return config::brief_file{[&] { return path_walk{}.open(path, flags, mode); }};
}

std::string_view output_error_text(int error) noexcept {
    return error == -ELOOP ? "It leads through a symbolic link, which is not followed; name the file itself"
                           : config::error_text(error);
}

}  // namespace usersmc::diag
