#include "tools/launch/program.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "core/config/text.hpp"
#include "core/executable/go_program.hpp"
#include "core/executable/hosting.hpp"

namespace usersmc::tools {
namespace {

#if defined(__x86_64__)
constexpr Elf64_Half own_machine = EM_X86_64;
#else
constexpr Elf64_Half own_machine = EM_AARCH64;
#endif
constexpr int deepest_script = 4;

constexpr obstacle is_static{"static", "is statically linked, so it loads no library",
                             "Use a dynamically linked build."};
constexpr obstacle is_unhostable{
    "go", "is a static Go program that only the kernel may start",
    "Run it by its own name, with permission to execute it, no security label of its own and no tracer."};
constexpr obstacle is_setuid{"setuid", "is setuid, so the loader ignores LD_PRELOAD when the user changes",
                             "Run a copy without the setuid bit, as the user that it needs."};
constexpr obstacle is_setgid{"setgid", "is setgid, so the loader ignores LD_PRELOAD when the group changes",
                             "Run a copy without the setgid bit, in the group that it needs."};
constexpr obstacle has_capabilities{
    "file-capability", "has file capabilities, so the loader ignores LD_PRELOAD for ordinary users",
    "Remove them with setcap -r, and grant them as ambient capabilities (AmbientCapabilities=)."};
constexpr obstacle is_32_bit{"32-bit", "is a 32-bit program, and the library is 64-bit",
                             "Use a 64-bit build."};
constexpr obstacle is_foreign{"foreign", "is built for another architecture", "Use a native build."};

void inspect_elf(const elf_image& file, program_facts& facts) {
    std::vector<obstacle>& found = facts.obstacles;
    if (!file.is_64_bit()) return found.push_back(is_32_bit);
    if (file.header.e_machine != own_machine) return found.push_back(is_foreign);
    const std::string_view names = file.content_of(file.find_section(".dynstr"));
    facts.may_use_async_io = names.find("liburing.so") != std::string_view::npos ||
                             names.find("libaio.so") != std::string_view::npos;
    const go::program program = go::examine(file);
    if (program.hindrance == go::obstacle::not_go) {
        if (program.is_static) found.push_back(is_static);
    } else if (program.hindrance != go::obstacle::none) {
        found.push_back({"go", go::describe(program.hindrance),
                         "Build it with Go 1.19 to 1.26 for x86-64, unobfuscated, and dynamically linked if "
                         "it uses cgo."});
    } else {
        facts.is_hosted = program.is_static;
    }
}

void inspect_privileges(const std::string& path, std::vector<obstacle>& found) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
    if ((status.st_mode & S_ISUID) != 0) found.push_back(is_setuid);
    if ((status.st_mode & S_ISGID) != 0 && (status.st_mode & S_IXGRP) != 0) found.push_back(is_setgid);
    if (getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) found.push_back(has_capabilities);
}

/// The program that a `#!` line runs, looking through `env`.
std::string interpreter_of(std::string_view start) {
    std::string_view line = config::trimmed(config::take_until(start, "\n").substr(2));
    const std::string_view first = config::take_until(line, " \t");
    line = config::trimmed(line);
    std::string second = first.ends_with("/env") ? find_program(config::take_until(line, " \t")) : "";
    return second.empty() ? std::string{first} : second;
}

program_facts inspect(const std::string& path, int depth) {
    program_facts facts{.path = path};
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) facts.error = errno;
    const mapping content = hosting::content_of(fd);
    if (fd >= 0) close(fd);
    const elf_image file{content.bytes()};
    facts.is_program = file.is_elf();
    if (facts.is_program) inspect_elf(file, facts);
    if (file.bytes.starts_with("#!") && depth < deepest_script)
        return inspect(interpreter_of(file.bytes.substr(0, 256)), depth + 1);
    inspect_privileges(path, facts.obstacles);
    // The kernel starts a script's interpreter by itself.
    if (facts.is_hosted && facts.obstacles.empty() && (depth > 0 || !hosting::needs_host(path.c_str())))
        facts.obstacles.push_back(is_unhostable);
    facts.is_hosted = facts.is_hosted && facts.obstacles.empty();
    return facts;
}

}  // namespace

std::string find_program(std::string_view name) {
    if (name.empty() || name.find('/') != std::string_view::npos) return std::string{name};
    const char* variable = std::getenv("PATH");
    for (std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin"; !rest.empty();) {
        const std::string_view directory = config::take_until(rest, ":");
        std::string path = std::string{directory.empty() ? "." : directory}.append("/").append(name);
        struct stat status {};
        if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0) {
            return path;
        }
    }
    return {};
}

program_facts inspect_program(const std::string& path) {
    return inspect(path, 0);
}

}  // namespace usersmc::tools
