#include "preload/go/own_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/immortal.hpp"
#include "base/sys.hpp"

namespace usersmc::go::own_file {
namespace {

constinit immortal<hidden_fd> kept_file;

system_call::word* path_in(system_call& call) noexcept {
    switch (call.number) {
        case SYS_readlink:
        case SYS_open:
        case SYS_stat:
        case SYS_access:
        case SYS_execve:
            return &call.a;
        case SYS_readlinkat:
        case SYS_openat:
        case SYS_openat2:
        case SYS_newfstatat:
        case SYS_statx:
        case SYS_faccessat:
        case SYS_faccessat2:
        case SYS_execveat:
            return &call.b;
        default:
            return nullptr;
    }
}

bool is_own_link(std::string_view path) noexcept {
    return path.starts_with("/proc/") && path.ends_with("/exe") &&
           (path == "/proc/self/exe" || path == "/proc/thread-self/exe" ||
            path == name::of("/proc/", sys::getpid(), "/exe").view());
}

name link_to_file() noexcept {
    return name::of("/proc/self/fd/", kept_file->get());
}

}  // namespace

void keep(hidden_fd file) noexcept {
    *kept_file = std::move(file);
}

bool redirect(system_call& call, name& storage) noexcept {
    system_call::word* const path = *kept_file ? path_in(call) : nullptr;
    if (path == nullptr || path->value == 0 || !is_own_link(static_cast<const char*>(*path))) return false;
    storage = link_to_file();
    path->value = sys::word(storage.c_str());
    return true;
}

fixed_text<1023> present_path() noexcept {
    std::array<char, 1024> path{};
    struct stat kept {};
    struct stat found {};
    const bool is_same =
        sys::call(SYS_readlinkat, AT_FDCWD, link_to_file().c_str(), path.data(), path.size() - 1) > 0 &&
        sys::call(SYS_fstat, kept_file->get(), &kept) == 0 &&
        sys::call(SYS_newfstatat, AT_FDCWD, path.data(), &found, 0) == 0 && kept.st_dev == found.st_dev &&
        kept.st_ino == found.st_ino;
    return fixed_text<1023>::of(is_same ? path.data() : "");
}

}  // namespace usersmc::go::own_file
