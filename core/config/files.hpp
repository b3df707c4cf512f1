#pragma once
#include <fcntl.h>
#include <sys/stat.h>

#include <concepts>
#include <span>
#include <string_view>
#include <utility>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"

namespace usersmc::config {

/// A file that is opened and closed within one scope, during which it holds the descriptor guard.
class brief_file {
public:
    /// Never blocks, whatever somebody has put under that name.
    brief_file(int directory, const char* name, int flags, mode_t mode = 0) noexcept
        : fd_{static_cast<int>(
              sys::call(SYS_openat, directory, name, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode))} {}
    /// `make` returns a new descriptor or a negative errno.
    template <std::invocable Make>
    explicit brief_file(Make make) noexcept : fd_{static_cast<int>(make())} {}
    brief_file(const brief_file&) = delete;
    brief_file& operator=(const brief_file&) = delete;
    ~brief_file() {
        if (fd_ >= 0) sys::close(fd_);
    }

    explicit operator bool() const noexcept { return fd_ >= 0; }
    /// The descriptor, or a negative errno.
    [[nodiscard]] int get() const noexcept { return fd_; }
    /// Hands the descriptor over to a long-lived owner, which is empty if no high number is free.
    hidden_fd keep() noexcept {
        return hidden_fd::open([&] { return release(); }, hidden_fd::kind::movable);
    }
    /// Leaves closing it to the caller, who holds a guard of its own.
    int release() noexcept { return std::exchange(fd_, -EBADF); }
    /// All zeros on failure.
    [[nodiscard]] struct stat status() const noexcept {
        struct stat result {};
        sys::call(SYS_fstat, fd_, &result);
        return result;
    }
    /// As much of the start of the file as fits; empty on failure.
    [[nodiscard]] std::string_view read(std::span<char> buffer) const noexcept {
        const long count = sys::call(SYS_pread64, fd_, buffer.data(), buffer.size(), 0);
        return {buffer.data(), count < 0 ? 0 : static_cast<std::size_t>(count)};
    }

private:
    descriptor_guard guard_;
    int fd_;
};

/// strerror, without its locale and allocation, for a positive or negative errno.
std::string_view error_text(long error) noexcept;

}  // namespace usersmc::config
