#include "core/diag/sweep.hpp"

#include <dirent.h>
#include <sys/file.h>

#include <cstring>
#include <ctime>

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/stats_file.hpp"
#include "core/diag/status_part.hpp"

namespace usersmc::diag {
namespace {

using config::brief_file;

constexpr std::uint64_t minute = 60;
constexpr std::uint64_t week = minute * 60 * 24 * 7;
constexpr std::uint32_t largest_part = 1U << 16U;

bool is_older(std::uint64_t time, std::uint64_t age) noexcept {
    return time < wall_seconds() - age;
}

template <class T>
bool read_at(int fd, std::uint64_t offset, T& value) noexcept {
    return sys::call(SYS_pread64, fd, &value, sizeof value, offset) == sizeof value;
}

void save_totals(int directory, int fd, const status_header& header) noexcept {
    // A file with holes is none of ours, and could be endless.
    constexpr std::uint64_t block = 512;
    struct stat status {};
    sys::call(SYS_fstat, fd, &status);
    const std::uint64_t end = static_cast<std::uint64_t>(status.st_blocks + 8) * block;
    stats_update stats{directory};
    std::uint64_t start = header.header_size;
    for (std::size_t index = 0; index < status_parts; ++index) {
        const std::uint64_t next = start + status_part::capacity(index) * header.record_size;
        const status_part part = status_part::find(header, index);
        for (const status_record& record : part.records()) stats.add(status_record{record});
        part.remove();
        status_record copy;
        for (std::uint64_t at = start; !part && at < std::min(next, end) && read_at(fd, at, copy);
             at += header.record_size) {
            stats.add(copy);
        }
        start = next;
    }
}

void sweep_status(int directory, const char* name, duration& longest_wait) noexcept {
    const brief_file file{directory, name, O_RDONLY | O_NOFOLLOW};
    // The header is read first: a new file is locked before it gets one.
    status_header header;
    const bool readable = read_at(file.get(), 0, header) && is_readable(header);
    if (!file || is_in_use(file.get())) return;
    if (!readable && !is_older(static_cast<std::uint64_t>(file.status().st_mtime), minute)) return;
    const counting_lock lock{directory, ".", counting_lock::purpose::move, longest_wait};
    if (!lock) longest_wait = {};
    // Of several sweepers, the one whose unlink succeeds does the counting.
    if (lock && sys::call(SYS_unlinkat, directory, name, 0) == 0 && readable)
        save_totals(directory, file.get(), header);
}

void sweep_stats(int directory, const char* name) noexcept {
    struct stat status {};
    if (sys::call(SYS_newfstatat, directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return;
    if (!is_older(static_cast<std::uint64_t>(status.st_mtime), week)) return;
    const brief_file file{directory, name, O_RDONLY | O_NOFOLLOW};
    std::uint64_t last_used = 0;
    read_at(file.get(), offsetof(stats_record, last_used), last_used);
    if (file && is_older(last_used, week) && !is_in_use(file.get()))
        sys::call(SYS_unlinkat, directory, name, 0);
}

}  // namespace

bool mark_in_use(int fd) noexcept {
    const struct flock whole { .l_type = F_RDLCK, .l_whence = SEEK_SET };
    return sys::call(SYS_fcntl, fd, F_OFD_SETLK, &whole) == 0;
}

bool is_in_use(int fd) noexcept {
    struct flock whole {
        .l_type = F_WRLCK, .l_whence = SEEK_SET
    };
    return sys::call(SYS_fcntl, fd, F_OFD_GETLK, &whole) < 0 || whole.l_type != F_UNLCK;
}

void share_for_reading(int fd) noexcept {
    sys::call(SYS_fchmod, fd, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
}

std::uint64_t wall_seconds() noexcept {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return static_cast<std::uint64_t>(now.tv_sec);
}

bool is_readable(const status_header& header) noexcept {
    return header.magic == status_magic && header.version == status_version &&
           header.header_size >= sizeof(status_header) && header.header_size <= largest_part &&
           header.record_size >= sizeof(status_record) && header.record_size <= largest_part;
}

counting_lock::counting_lock(int directory, const char* name, purpose wanted, duration longest_wait) noexcept
    : directory_{directory, name, O_RDONLY | O_DIRECTORY} {
    const int operation = (wanted == purpose::read ? LOCK_SH : LOCK_EX) | LOCK_NB;
    const instant limit = clock_now() + longest_wait;
    const timespec pause = to_timespec(200us);
    long result = 0;
    while ((result = sys::call(SYS_flock, directory_.get(), operation)) == -EAGAIN && clock_now() < limit)
        sys::call(SYS_nanosleep, &pause, nullptr);
    // On a file system without such locks, a rare count that is lost beats files that pile up.
    is_held_ = directory_ && result != -EAGAIN;
}

void sweep(duration longest_wait) noexcept {
    const descriptor_guard guard;
    const int directory = config::run_directory::fd();
    if (directory < 0) return;
    const brief_file listing{directory, ".", O_RDONLY | O_DIRECTORY};
    alignas(dirent64) std::array<char, 1024> entries{};
    for (long size = 0;
         (size = sys::call(SYS_getdents64, listing.get(), entries.data(), entries.size())) > 0;) {
        for (const char* entry = entries.data(); entry < entries.data() + size;) {
            const char* name = entry + offsetof(dirent64, d_name);
            if (std::string_view{name}.starts_with(status_prefix))
                sweep_status(directory, name, longest_wait);
            if (std::string_view{name}.starts_with(stats_prefix)) sweep_stats(directory, name);
            std::uint16_t length = 0;
            std::memcpy(&length, entry + offsetof(dirent64, d_reclen), sizeof length);
            entry += length;
        }
    }
}

void sweep_if_due(net_cookie net) noexcept {
    const descriptor_guard guard;
    if (join_stats(config::run_directory::fd(), net)) sweep();
}

void sweep_own(const char* name, int fd, const status_header& header) noexcept {
    const descriptor_guard guard;
    const int directory = config::run_directory::fd();
    const counting_lock lock{directory, ".", counting_lock::purpose::move, 1ms};
    if (lock && sys::call(SYS_unlinkat, directory, name, 0) == 0) save_totals(directory, fd, header);
}

}  // namespace usersmc::diag
