#include "preload/go/start.hpp"

#include <alloca.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <bit>

#include "core/diag/log.hpp"
#include "core/engine/entry.hpp"
#include "core/executable/hosting.hpp"
#include "preload/go/own_file.hpp"
#include "preload/go/patches.hpp"
#include "preload/go/threads.hpp"
#include "preload/image/musl.hpp"
#include "preload/image/old_glibc.hpp"
#include "preload/routes/static_go.hpp"

namespace usersmc::go {
namespace {

constexpr std::string_view code_is_protected = "may not have its code written to";

hidden_fd open_program(const char* path) noexcept {
    return hidden_fd::open(
        [&] { return sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); },
        hidden_fd::kind::movable);
}

/// As the kernel does for a file that is linked at fixed addresses.
bool map_segment(const elf_image& file, const Elf64_Phdr& segment, int fd) noexcept {
    constexpr std::uint64_t page = 4096;
    const auto round_up = [](std::uint64_t address) { return (address + page - 1) / page * page; };
    const std::uint64_t lead = segment.p_vaddr % page;
    const std::uint64_t files_end = segment.p_vaddr + segment.p_filesz;
    const std::uint64_t end = segment.p_vaddr + segment.p_memsz;
    const int access = ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
                       ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                       ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    const bool has_zeros = end != files_end;
    if (part_of(file.bytes, segment.p_offset, segment.p_filesz).empty() || end < files_end ||
        (has_zeros && (access & PROT_WRITE) == 0))
        return false;
    constexpr int flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE;
    if (sys::call(SYS_mmap, segment.p_vaddr - lead, segment.p_filesz + lead, access, flags, fd,
                  segment.p_offset - lead) < 0)
        return false;
    if (has_zeros) std::memset(std::bit_cast<void*>(files_end), 0, round_up(files_end) - files_end);
    return end <= round_up(files_end) || sys::call(SYS_mmap, round_up(files_end), end - round_up(files_end),
                                                   access, flags | MAP_ANONYMOUS, -1, 0) >= 0;
}

/// What the program is told of itself.
struct loaded_program {
    Elf64_Ehdr header;
    std::uint64_t segment_table;
};

std::optional<loaded_program> load(const char* path) noexcept {
    hidden_fd opened = open_program(path);
    const mapping content = hosting::content_of(opened.get());
    const elf_image file{content.bytes()};
    // It may be another file by now.
    const program found = examine(file);
    if (found.hindrance != obstacle::none || !found.is_static ||
        !hosting::is_ordinary_exec(opened.get(), path))
        return std::nullopt;
    if (file.find_segment([&](const Elf64_Phdr& each) {
            return each.p_type == PT_LOAD && !map_segment(file, each, opened.get());
        }))
        return std::nullopt;
    if (!patches::apply(found, 0) || !threads::prepare()) {
        diag::log(diag::level::warn, "go_program", 0, path, " stays on TCP: it ", code_is_protected,
                  ", or cannot have threads");
        return std::nullopt;
    }
    own_file::keep(std::move(opened));
    const auto table = file.find_segment([](const Elf64_Phdr& each) { return each.p_type == PT_PHDR; });
    return loaded_program{file.header, table ? table->p_vaddr : 0};
}

void describe_program(Elf64_auxv_t* facts, const loaded_program& loaded, const char* path) noexcept {
    for (; facts->a_type != AT_NULL; ++facts) {
        std::uint64_t& value = facts->a_un.a_val;
        if (facts->a_type == AT_PHDR) value = loaded.segment_table;
        if (facts->a_type == AT_PHNUM) value = loaded.header.e_phnum;
        if (facts->a_type == AT_ENTRY) value = loaded.header.e_entry;
        if (facts->a_type == AT_BASE) value = 0;
        if (facts->a_type == AT_EXECFN) value = std::bit_cast<std::uint64_t>(path);
    }
}

/// `stack` has a count, the arguments, the environment and the auxiliary vector. libc keeps that one, and the
/// program gets a copy without our variables.
void run_hosted(long* stack) {
    long* const environment = stack + stack[0] + 2;
    long* end = environment;
    while (*end != 0) ++end;
    if (end - environment < hosting::added_variables) return;
    const std::string_view asked = std::bit_cast<const char*>(end[-1]);
    if (!asked.starts_with(hosting::program_variable)) return;
    const std::string_view path = asked.substr(hosting::program_variable.size());
    long* facts_end = end + 1;
    while (*facts_end != AT_NULL) facts_end += 2;
    facts_end += 2;

    auto* const copy = static_cast<long*>(alloca(static_cast<std::size_t>(facts_end - stack) * sizeof(long)));
    long* const copys_end = std::copy(stack, end - hosting::added_variables, copy);
    std::copy(end, facts_end, copys_end);
    if (musl::is_running() || old_glibc::forbids_lanes())
        return static_go::try_exec(path.data(), reinterpret_cast<char**>(copy + 1),
                                   reinterpret_cast<char**>(copy + (environment - stack)), true);
    const std::optional<loaded_program> loaded = inside([&] { return load(path.data()); });
    if (!loaded) return;
    describe_program(reinterpret_cast<Elf64_auxv_t*>(copys_end + 1), *loaded, path.data());
    sys::call(SYS_prctl, PR_SET_NAME, path.substr(path.rfind('/') + 1).data());
    usersmc_go_start(copy, loaded->header.e_entry);
}

}  // namespace

void serve_as_host(const loaded_object& running) noexcept {
    const symbol_table symbols = running.symbols();
    if (const Elf64_Sym* slot = symbols.find("usersmc_run_hosted"))
        *static_cast<decltype(&run_hosted)*>(symbols.address_of(*slot)) = run_hosted;
}

std::string_view take_over(const loaded_object& running) noexcept {
    if (old_glibc::forbids_lanes()) return "runs on a glibc before 2.34";
    // The first is the loader's own file, if that was run by name.
    hidden_fd opened = getauxval(AT_BASE) != 0 ? open_program("/proc/self/exe") : hidden_fd{};
    if (!opened) opened = open_program(std::bit_cast<const char*>(getauxval(AT_EXECFN)));
    if (!opened) return "is written in Go, and its file cannot be read";
    const mapping content = hosting::content_of(opened.get());
    const program found = examine(elf_image{content.bytes()});
    if (found.hindrance != obstacle::none) return describe(found.hindrance);
    const auto is_loaded = [&](const site& each) {
        return running.contains(std::bit_cast<const void*>(running.base() + each.address));
    };
    if (!std::ranges::all_of(found.sites(), is_loaded)) return describe(obstacle::layout);
    if (running.symbols().find("_cgo_topofstack") == nullptr && !threads::prepare())
        return "cannot have threads";
    return patches::apply(found, running.base()) ? std::string_view{} : code_is_protected;
}

}  // namespace usersmc::go
