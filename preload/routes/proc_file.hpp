#pragma once
#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "base/hidden_fd.hpp"
#include "base/sys.hpp"

namespace usersmc {

/// A file or directory of /proc, which a process in a jail does not have.
class proc_file {
public:
    constexpr proc_file() noexcept = default;
    explicit proc_file(const char* path) noexcept {
        fd_ = hidden_fd::open(
            [&] { return opened_ = sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC); });
    }

    explicit operator bool() const noexcept { return static_cast<bool>(fd_); }
    /// Whether it will be of no use to try again.
    [[nodiscard]] bool is_denied() const noexcept {
        return opened_ == -ENOENT || opened_ == -EACCES || opened_ == -EPERM;
    }

    /// Returns how many bytes it has read.
    [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<std::byte> into) const noexcept {
        const long count = sys::call(SYS_pread64, fd_.get(), into.data(), into.size(), offset);
        return count < 0 ? 0 : static_cast<std::size_t>(count);
    }

    /// Calls `visit(line)` for each, from the start.
    template <class Visit>
    void for_each_line(Visit visit) const noexcept {
        std::array<char, 8192> buffer;
        std::size_t kept = 0;
        for (std::uint64_t offset = 0;;) {
            const std::size_t count =
                read_at(offset, std::as_writable_bytes(std::span{buffer}.subspan(kept)));
            if (count == 0) return;
            offset += count;
            std::string_view text{buffer.data(), kept + count};
            for (std::size_t end = 0; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1))
                visit(text.substr(0, end));
            kept = text.size() % buffer.size();
            std::memmove(buffer.data(), text.data(), kept);
        }
    }

    /// Calls `visit(number)` for each entry of a directory of descriptors or threads.
    template <class Visit>
    void for_each_number(Visit visit) const noexcept {
        alignas(dirent64) std::array<char, 8192> buffer;
        for (long size = 0;
             (size = sys::call(SYS_getdents64, fd_.get(), buffer.data(), buffer.size())) > 0;) {
            for (long at = 0; at < size;) {
                const auto& entry = *reinterpret_cast<const dirent64*>(buffer.data() + at);
                if (entry.d_name[0] != '.')
                    visit(static_cast<int>(number_after(entry.d_name, "", 10).value_or(0)));
                at += entry.d_reclen;
            }
        }
    }

    /// The number that follows the first `label` in `text`, and any spaces.
    static std::optional<std::uint64_t> number_after(std::string_view text, std::string_view label,
                                                     int base) noexcept {
        const std::size_t found = text.find(label);
        const std::size_t start =
            found == text.npos ? found : text.find_first_not_of(' ', found + label.size());
        std::uint64_t number = 0;
        if (start == text.npos ||
            std::from_chars(text.begin() + start, text.end(), number, base).ec != std::errc{})
            return std::nullopt;
        return number;
    }

private:
    long opened_ = 0;
    hidden_fd fd_;
};

}  // namespace usersmc
