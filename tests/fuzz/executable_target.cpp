#include <algorithm>

#include "core/executable/go_program.hpp"
#include "tests/fuzz/target.hpp"

namespace usersmc::fuzz {
namespace {

using namespace std::string_view_literals;

/// Whatever would be patched is in a loaded part of the file, and is what the patch expects.
void run_executable(input data) {
    const elf_image file{data};
    const go::program found = go::examine(file);
    expect((found.hindrance == go::obstacle::none) == !found.sites().empty());
    for (const go::site& site : found.sites()) {
        const std::string expected = std::string{site.displaced}.append(go::syscall_instruction);
        expect(file.find_segment([&](const Elf64_Phdr& each) {
                       const std::string_view loaded = part_of(
                           file.bytes, each.p_offset + (site.address - each.p_vaddr), expected.size());
                       return each.p_type == PT_LOAD && loaded == expected;
                   })
                   .has_value());
    }
}

template <class T>
std::string raw(const T& value) {
    return std::string{as_text(std::as_bytes(std::span{&value, 1}))};
}

struct go_text {
    std::string code;
    std::string table;
};

go_text least_runtime() {
    constexpr std::array<std::array<std::string_view, 2>, 6> functions{{
        {"runtime/internal/syscall.Syscall6", "\x49\x89\xf2\x48\x89\xfa\x48\x89\xce\x48\x89\xdf"},
        {"runtime.write1", "\xb8\x01\0\0\0"sv},
        {"runtime.exit", "\xb8\xe7\0\0\0"sv},
        {"runtime.clone", "\xb8\x38\0\0\0"sv},
        {"runtime.exitThread", "\xb8\x3c\0\0\0"sv},
        {"runtime.settls", "\x48\xc7\xc0\x9e\0\0\0"sv},
    }};
    const auto pair = [](std::size_t low, std::size_t high) { return raw(low | high << 32); };
    std::string code;
    std::string names;
    std::string entries;
    std::string records;
    for (const auto& [name, start] : functions) {
        entries += pair(code.size(), 8 * (functions.size() + 1) + records.size());
        records += pair(0, names.size());
        names.append(name).push_back('\0');
        code.append(start).append(go::syscall_instruction);
    }
    const std::array<std::size_t, 9> head{0x08010000fffffff1, functions.size(), 0, 0, 72, 0, 0, 0,
                                          72 + names.size()};
    return {code, raw(head) + names + entries + pair(code.size(), 0) + records};
}

std::vector<bytes> executable_seeds() {
    const go_text text = least_runtime();
    const std::string names{"\0.text\0.gopclntab\0.go.buildinfo\0"sv};
    const std::string version =
        std::string{"\xff Go buildinf:\x08\x02"}.append(16, '\0').append("\x06go1.21");
    constexpr std::size_t start = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr);
    std::string content;
    std::string sections;
    for (const auto& [name, part] :
         {std::pair{0U, names}, {1U, text.code}, {7U, text.table}, {18U, version}}) {
        const std::size_t at = start + content.size();
        sections += raw(Elf64_Shdr{.sh_name = name, .sh_addr = at, .sh_offset = at, .sh_size = part.size()});
        content += part;
    }
    const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                            .e_type = ET_EXEC,
                            .e_machine = EM_X86_64,
                            .e_phoff = sizeof(Elf64_Ehdr),
                            .e_shoff = start + content.size(),
                            .e_phnum = 1,
                            .e_shnum = 4};
    const Elf64_Phdr segment{.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = start + content.size()};
    const bytes file = as_seed(raw(header) + raw(segment) + content + sections);
    expect(go::examine(elf_image{file}).hindrance == go::obstacle::none);
    return {file};
}

const target executable_target{"executable", run_executable, executable_seeds};

}  // namespace
}  // namespace usersmc::fuzz
