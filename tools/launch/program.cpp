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

namespace usersmc::tools {
namespace {

#if defined(__x86_64__)
constexpr Elf64_Half own_machine = EM_X86_64;
#else
constexpr Elf64_Half own_machine = EM_AARCH64;
#endif
constexpr int deepest_script = 4;
constexpr std::size_t largest_read = 1 << 16;

constexpr obstacle is_static{"static", "is statically linked, so it loads no library",
                             "Use a dynamically linked build."};
constexpr obstacle is_go{"go", "is written in Go, which makes its system calls without libc",
                         "None for this program; a proxy under smc_run can carry its traffic."};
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

/// Fewer bytes than asked for where the file ends.
std::string read_at(int fd, std::uint64_t offset, std::uint64_t size) {
    std::string bytes(std::min<std::uint64_t>(size, largest_read), '\0');
    const ssize_t count = pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    bytes.resize(count < 0 ? 0 : static_cast<std::size_t>(count));
    return bytes;
}

/// Zeros where `bytes` end early.
template <class T>
T entry_of(std::string_view bytes, std::size_t index = 0) {
    T value{};
    if ((index + 1) * sizeof value <= bytes.size()) {
        std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
    }
    return value;
}

bool has_go_sections(int fd, const Elf64_Ehdr& header) {
    const auto at = header.e_shoff + std::uint64_t{header.e_shstrndx} * sizeof(Elf64_Shdr);
    const auto section = entry_of<Elf64_Shdr>(read_at(fd, at, sizeof(Elf64_Shdr)));
    if (section.sh_type != SHT_STRTAB) return false;
    const std::string names = read_at(fd, section.sh_offset, section.sh_size);
    return names.find(".go.build") != std::string::npos || names.find(".gopclntab") != std::string::npos;
}

void inspect_elf(int fd, const Elf64_Ehdr& header, std::vector<obstacle>& found) {
    if (header.e_ident[EI_CLASS] != ELFCLASS64) return found.push_back(is_32_bit);
    if (header.e_machine != own_machine) return found.push_back(is_foreign);
    const std::string segments = read_at(fd, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
    std::string loader;
    for (std::size_t i = 0; i < segments.size() / sizeof(Elf64_Phdr); ++i) {
        const auto segment = entry_of<Elf64_Phdr>(segments, i);
        if (segment.p_type == PT_INTERP) loader = read_at(fd, segment.p_offset, segment.p_filesz);
    }
    if (has_go_sections(fd, header)) found.push_back(is_go);
    if (loader.empty()) found.push_back(is_static);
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
    const std::string start = read_at(fd, 0, 256);
    facts.is_program = start.starts_with(ELFMAG);
    if (facts.is_program) inspect_elf(fd, entry_of<Elf64_Ehdr>(start), facts.obstacles);
    if (fd >= 0) close(fd);
    if (start.starts_with("#!") && depth < deepest_script) return inspect(interpreter_of(start), depth + 1);
    inspect_privileges(path, facts.obstacles);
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
