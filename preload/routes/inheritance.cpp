#include "preload/routes/inheritance.hpp"

#include <sys/auxv.h>

#include <vector>

#include "core/engine/process/escape.hpp"
#include "core/engine/process/hand_over.hpp"
#include "core/executable/hosting.hpp"
#include "preload/routes/proc_file.hpp"

namespace usersmc::inheritance {
namespace {

using proc_path = fixed_text<63>;
using short_text = std::array<char, 512>;

/// All epoll sets have one inode, so ours is told by a flag that means nothing to a set.
constexpr long telltale = O_APPEND;

std::string_view start_of(const proc_path& path, short_text& into) noexcept {
    return {into.data(), proc_file{path.c_str()}.read_at(0, std::as_writable_bytes(std::span{into}))};
}

/// `length` is negative for an error.
std::string_view link_at(const proc_path& path, short_text& into, long& length) noexcept {
    length = sys::call(SYS_readlinkat, AT_FDCWD, path.c_str(), into.data(), into.size());
    return {into.data(), static_cast<std::size_t>(std::max(length, 0L))};
}

/// A field of /proc/PID/stat, numbered as in proc(5).
std::uint64_t field_of(std::string_view status, int number) noexcept {
    status.remove_prefix(status.rfind(')') + 1);
    for (int at = 2; at < number; ++at) status.remove_prefix(status.find(' ') + 1);
    return proc_file::number_after(status, "", 10).value_or(0);
}

bool may_hold_set(int pid, duration made_at) noexcept {
    constexpr int parent_field = 4;
    constexpr int session_field = 6;
    constexpr int start_field = 22;
    constexpr duration tick = 10ms;
    short_text text;
    const std::string_view status = start_of(proc_path::of("/proc/", pid, "/stat"), text);
    if (status.empty()) return sys::call(SYS_kill, pid, 0) != -ESRCH;
    if (tick * static_cast<long>(field_of(status, start_field) + 1) < made_at) return false;
    const bool has_ended = status.substr(status.rfind(')')).starts_with(") Z");
    const bool may_descend =
        !has_ended && (std::cmp_equal(field_of(status, parent_field), sys::getpid()) ||
                       std::cmp_equal(field_of(status, session_field), sys::call(SYS_getsid, 0)));
    const proc_file listing{proc_path::of("/proc/", pid, "/fd").c_str()};
    if (!listing) return may_descend;
    bool is_found = false;
    listing.for_each_number([&](int fd) {
        long length = 0;
        if (is_found ||
            link_at(proc_path::of("/proc/", pid, "/fd/", fd), text, length) != "anon_inode:[eventpoll]") {
            is_found = is_found || (length == -EACCES && may_descend);
            return;
        }
        const std::string_view about = start_of(proc_path::of("/proc/", pid, "/fdinfo/", fd), text);
        is_found = (proc_file::number_after(about, "flags:\t", 8).value_or(telltale) & telltale) != 0;
    });
    return is_found;
}

std::string_view own_path() noexcept {
    for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
        const std::string_view variable = *each;
        if (variable.starts_with(hosting::program_variable))
            return variable.substr(hosting::program_variable.size());
    }
    const auto* const path = std::bit_cast<const char*>(getauxval(AT_EXECFN));
    return path != nullptr ? path : "";
}

}  // namespace

void take_up() noexcept {
    if (escape::ban() != diag::reason::none) return;
    std::vector<int> sockets;
    proc_file{"/proc/self/fd"}.for_each_number([&](int fd) {
        if (int type = 0; sys::get_option(fd, SOL_SOCKET, SO_TYPE, type) == 0) sockets.push_back(fd);
    });
    if (!sockets.empty()) hand_over::inherit(own_path(), sockets);
}

bool is_set_held_elsewhere(int fd, duration made_at) noexcept {
    short_text text;
    long length = 0;
    const int own = sys::getpid();
    const proc_file processes{"/proc"};
    const long flags = sys::call(SYS_fcntl, fd, F_GETFL);
    // It may be that of another PID namespace.
    if (!processes || link_at(proc_path::of("/proc/self"), text, length) != proc_path::of(own).view() ||
        flags < 0 || sys::call(SYS_fcntl, fd, F_SETFL, flags | telltale) < 0)
        return true;
    bool is_held = false;
    processes.for_each_number(
        [&](int pid) { is_held = is_held || (pid > 0 && pid != own && may_hold_set(pid, made_at)); });
    sys::call(SYS_fcntl, fd, F_SETFL, flags);
    return is_held;
}

}  // namespace usersmc::inheritance
