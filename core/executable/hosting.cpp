#include "core/executable/hosting.hpp"

#include <alloca.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fixed_text.hpp"
#include "base/hidden_fd.hpp"
#include "base/sys.hpp"
#include "core/config/preloading.hpp"
#include "core/config/text.hpp"
#include "core/executable/go_program.hpp"

namespace usersmc::hosting {
namespace {

using path_text = fixed_text<1023>;
constexpr std::size_t longest_path = 900;
/// The lists are copied on the stack.
constexpr std::size_t longest_list = 4096;

bool exists(const char* path) noexcept {
    return sys::call(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

/// AppArmor attaches a profile by path, and only root may ask it which. Packages name the profile's file
/// after the program.
bool has_apparmor_profile(std::string_view path) noexcept {
    if (!exists("/sys/kernel/security/apparmor")) return false;
    auto dotted = path_text::of("/etc/apparmor.d/");
    for (const char letter : path.substr(path.starts_with('/') ? 1 : 0))
        dotted << (letter == '/' ? '.' : letter);
    return exists(dotted.c_str()) ||
           exists(path_text::of("/etc/apparmor.d/", path.substr(path.rfind('/') + 1)).c_str());
}

/// What a call puts in its buffer.
template <std::size_t Size>
std::string_view text_in(const std::array<char, Size>& buffer, long count) noexcept {
    return {buffer.data(), static_cast<std::size_t>(std::max(count, 0L))};
}

bool changes_label(int fd, const char* path) noexcept {
    std::array<char, 512> buffer{};
    for (const char* name : {"security.capability", "security.SMACK64EXEC", "security.ima"}) {
        if (sys::call(SYS_fgetxattr, fd, name, nullptr, 0) > 0) return true;
    }
    // SELinux's types for the entry points of domains.
    const long label = sys::call(SYS_fgetxattr, fd, "security.selinux", buffer.data(), buffer.size());
    if (text_in(buffer, label).find("_exec_t") != std::string_view::npos) return true;
    const long real = sys::call(SYS_readlinkat, AT_FDCWD, fixed_text<31>::of("/proc/self/fd/", fd).c_str(),
                                buffer.data(), buffer.size());
    return has_apparmor_profile(path) || (real > 0 && has_apparmor_profile(text_in(buffer, real)));
}

/// From Linux 6.14 the kernel can judge an exec without making it. An older one refuses the flag.
bool passes_kernels_check(int fd) noexcept {
    constexpr int check_only = 0x10000;  // AT_EXECVE_CHECK
    const std::array<const char*, 2> list{"", nullptr};
    const long result = sys::call(SYS_execveat, fd, "", list.data(), &list[1], AT_EMPTY_PATH | check_only);
    return result == 0 || result == -EINVAL;
}

/// A debugger must find the program that it has named.
bool is_traced() noexcept {
    std::array<char, 512> buffer{};
    const auto fd =
        static_cast<int>(sys::call(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC));
    if (fd < 0) return false;
    const std::string_view status = text_in(buffer, sys::call(SYS_read, fd, buffer.data(), buffer.size()));
    sys::close(fd);
    return status.find("\nTracerPid:\t0\n") == std::string_view::npos;
}

std::span<char* const> items_of(char* const* list) noexcept {
    std::size_t count = 0;
    while (list != nullptr && list[count] != nullptr) ++count;
    return {list, count};
}

/// Calls `use(list)` with `first`, `second` and a null in one array.
template <class Use>
bool with_joined(std::span<const char* const> first, std::span<const char* const> second, Use use) {
    auto* const list = static_cast<const char**>(alloca((first.size() + second.size() + 1) * sizeof(char*)));
    *std::ranges::copy(second, std::ranges::copy(first, list).out).out = nullptr;
    return use(const_cast<char* const*>(list));
}

/// For an image that has no glibc.
bool start_with_own_libc(const request& asked, const char* host, char* const* environment, starter start) {
    const auto loader = path_text::of(asked.directory, "/libc/ld.so");
    const auto libraries = path_text::of(asked.directory, "/libc:", asked.directory);
    const std::array options{loader.c_str(),
                             "--library-path",
                             libraries.c_str(),
                             "--argv0",
                             static_cast<const char*>(asked.list[0]),
                             host};
    return exists(loader.c_str()) &&
           with_joined(options, items_of(asked.list).subspan(1),
                       [&](char* const* list) { return start(loader.c_str(), list, environment); });
}

}  // namespace

mapping content_of(int fd) noexcept {
    struct stat status {};
    if (sys::call(SYS_fstat, fd, &status) < 0 || !S_ISREG(status.st_mode)) return {};
    return mapping::of_file(fd, static_cast<std::size_t>(status.st_size), false);
}

bool is_ordinary_exec(int fd, const char* path) noexcept {
    struct stat status {};
    return sys::call(SYS_fstat, fd, &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID)) == 0 &&
           sys::call(SYS_getuid) == sys::call(SYS_geteuid) &&
           sys::call(SYS_getgid) == sys::call(SYS_getegid) &&
           sys::call(SYS_faccessat2, fd, "", X_OK, AT_EMPTY_PATH | AT_EACCESS) == 0 &&
           passes_kernels_check(fd) && !changes_label(fd, path);
}

bool needs_host(const char* path) noexcept {
    // Go's runtime alone is larger, so scripts and most commands cost one call.
    constexpr off_t smallest = off_t{512} * 1024;
    struct stat status {};
    if (sys::call(SYS_newfstatat, AT_FDCWD, path, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size < smallest)
        return false;
    // Such a name means something else after the exec.
    if (std::string_view{path}.starts_with("/proc/") || std::string_view{path}.starts_with("/dev/fd/"))
        return false;
    const descriptor_guard guard;
    const auto fd =
        static_cast<int>(sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (fd < 0) return false;
    const mapping content = content_of(fd);
    const elf_image file{content.bytes()};
    const bool is_needed = !file.has_segment(PT_INTERP) &&
                           go::examine(file).hindrance == go::obstacle::none && is_ordinary_exec(fd, path) &&
                           !is_traced();
    sys::close(fd);
    return is_needed;
}

bool start_in_host(const request& asked, starter start) {
    const std::span<char* const> variables = items_of(asked.environment);
    const std::size_t arguments = items_of(asked.list).size();
    const std::string_view library = config::preloaded_library(asked.environment);
    if (library.empty() || arguments == 0 || std::max(arguments, variables.size()) > longest_list ||
        std::max({library.size(), std::string_view{asked.path}.size(), 2 * asked.directory.size()}) >
            longest_path)
        return false;
    const auto host = path_text::of(asked.directory, '/', host_name);
    const auto preload = path_text::of(config::preload_variable, library);
    const auto program = path_text::of(program_variable, asked.path);
    const std::array<const char*, added_variables> added{preload.c_str(), program.c_str()};
    return exists(host.c_str()) && with_joined(variables, added, [&](char* const* environment) {
               return (!asked.needs_own_libc && start(host.c_str(), asked.list, environment)) ||
                      start_with_own_libc(asked, host.c_str(), environment, start);
           });
}

}  // namespace usersmc::hosting
