#include "core/executable/go_program.hpp"

#include <algorithm>
#include <charconv>

namespace usersmc::go {
namespace {

using namespace std::string_view_literals;
using kind = site::kind;

struct wanted_site {
    std::string_view function;
    kind what;
    std::string_view displaced;
    unsigned first_release = oldest_release;
    unsigned last_release = newest_release;
    /// The linker drops it from a program that does not use it.
    bool is_optional = false;
};

/// The start of Syscall6, through which nearly every call goes.
constexpr std::string_view landmark = "\x49\x89\xf2\x48\x89\xfa\x48\x89\xce\x48\x89\xdf\x0f\x05";
constexpr std::string_view last_arguments = landmark.substr(6, 6);

constexpr std::array wanted_sites = std::to_array<wanted_site>({
    {"runtime/internal/syscall.Syscall6", kind::call, last_arguments, 19, 22},
    {"internal/runtime/syscall.Syscall6", kind::call, last_arguments, 23, 25},
    {"internal/runtime/syscall/linux.Syscall6", kind::call, last_arguments, 26},
    {"runtime.epollcreate", kind::call, "\xb8\xd5\0\0\0"sv, 19, 19, true},
    {"runtime.epollcreate1", kind::call, "\xb8\x23\x01\0\0"sv, 19, 19},
    {"runtime.epollctl", kind::call, "\xb8\xe9\0\0\0"sv, 19, 19},
    {"runtime.epollwait", kind::call, "\xb8\x19\x01\0\0"sv, 19, 19},
    {"runtime.write1", kind::call, "\xb8\x01\0\0\0"sv},
    {"runtime.exit", kind::call, "\xb8\xe7\0\0\0"sv},
    {"runtime.clone", kind::new_thread, "\xb8\x38\0\0\0"sv},
    {"runtime.exitThread", kind::end_of_thread, "\xb8\x3c\0\0\0"sv},
    {"runtime.settls", kind::thread_pointer, "\x48\xc7\xc0\x9e\0\0\0"sv},
    {"syscall.rawVforkSyscall", kind::new_process, "\x48\x8b\x44\x24\x08\x41\x5c", oldest_release,
     newest_release, true},
});

/// The N of go1.N, or 0.
unsigned release_of(const elf_image& file) noexcept {
    // A mark, flags that say that the texts follow, and from byte 32 the version with its length in front.
    const std::string_view info = file.content_of(file.find_section(".go.buildinfo"));
    const std::string_view version = part_of(info, 33, value_at<std::uint8_t>(info, 32));
    unsigned release = 0;
    if (info.starts_with("\xff Go buildinf:") && (value_at<std::uint8_t>(info, 15) & 2U) != 0 &&
        version.starts_with("go1."))
        std::from_chars(version.begin() + 4, version.end(), release);
    return release;
}

/// The runtime's own list of functions, which stripping leaves in.
class function_table {
public:
    function_table(const elf_image& file, unsigned release) noexcept {
        const std::string_view mark =
            release < 20 ? "\xf0\xff\xff\xff\0\0\x01\x08"sv : "\xf1\xff\xff\xff\0\0\x01\x08"sv;
        // A C linker merges it into the last of these.
        for (const std::string_view name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
            const std::string_view content = file.content_of(file.find_section(name));
            const std::size_t at = content.find(mark);
            if (at == std::string_view::npos) continue;
            const std::string_view table = content.substr(at);
            const auto from = [&](std::size_t field) {
                return table.substr(std::min(value_at<std::size_t>(table, field), table.size()));
            };
            names_ = from(32);
            entries_ = from(64);
            count_ = std::min(value_at<std::size_t>(table, 8), entries_.size() / 8);
            return;
        }
    }

    [[nodiscard]] std::size_t size() const noexcept { return count_; }
    /// From the start of Go's code. Each function ends where the next one starts.
    [[nodiscard]] std::uint32_t start_of(std::size_t index) const noexcept {
        return value_at<std::uint32_t>(entries_, index * 8);
    }
    [[nodiscard]] std::string_view name_of(std::size_t index) const noexcept {
        constexpr std::size_t longest = 64;
        const std::uint64_t record = value_at<std::uint32_t>(entries_, index * 8 + 4);
        const std::size_t at =
            std::min<std::size_t>(value_at<std::uint32_t>(entries_, record + 4), names_.size());
        const std::string_view text = names_.substr(at, longest);
        return text.substr(0, text.find('\0'));
    }

private:
    std::string_view names_;
    std::string_view entries_;
    std::size_t count_ = 0;
};

/// Where `displaced` and a SYSCALL stand in `body`, if they do so once.
std::optional<std::size_t> find_once(std::string_view body, std::string_view displaced) noexcept {
    std::optional<std::size_t> found;
    for (std::size_t at = 0; (at = body.find(displaced, at)) != std::string_view::npos; ++at) {
        if (!body.substr(at + displaced.size()).starts_with(syscall_instruction)) continue;
        if (found) return std::nullopt;
        found = at;
    }
    return found;
}

/// `code` is the whole of .text, in which a C linker puts other code ahead of Go's.
class site_search {
public:
    site_search(const function_table& functions, std::string_view code, unsigned release) noexcept
        : functions_{functions}, code_{code}, release_{release} {}

    /// Go's code starts where the landmark is the start of a function that is named Syscall6.
    bool find_all(std::uint64_t code_address, program& found) const noexcept {
        const std::size_t at = code_.find(landmark);
        for (std::size_t index = 0; index < functions_.size() && functions_.start_of(index) <= at; ++index) {
            const wanted_site* wanted = wanted_of(index);
            if (wanted == nullptr || wanted->displaced != last_arguments || at == std::string_view::npos)
                continue;
            found.count = 0;
            if (find_from(at - functions_.start_of(index), code_address, found)) return true;
        }
        found.count = 0;
        return false;
    }

private:
    [[nodiscard]] bool applies(const wanted_site& each) const noexcept {
        return each.first_release <= release_ && release_ <= each.last_release;
    }

    [[nodiscard]] const wanted_site* wanted_of(std::size_t index) const noexcept {
        const auto* found =
            std::ranges::find(wanted_sites, functions_.name_of(index), &wanted_site::function);
        return found != wanted_sites.end() && applies(*found) ? found : nullptr;
    }

    /// A function shares its name with a wrapper, which has no SYSCALL.
    bool find_from(std::size_t start, std::uint64_t code_address, program& found) const noexcept {
        enum class progress : std::uint8_t { unseen, named, placed };
        std::array<progress, wanted_sites.size()> seen{};
        const auto all = static_cast<std::size_t>(
            std::ranges::count_if(wanted_sites, [&](const wanted_site& each) { return applies(each); }));
        for (std::size_t index = 0; index < functions_.size() && found.count < all; ++index) {
            const wanted_site* wanted = wanted_of(index);
            if (wanted == nullptr) continue;
            progress& state = seen[static_cast<std::size_t>(wanted - wanted_sites.data())];
            const std::uint64_t offset = start + functions_.start_of(index);
            const auto at =
                find_once(part_of(code_, offset, functions_.start_of(index + 1) - functions_.start_of(index)),
                          wanted->displaced);
            if (at && state == progress::placed) return false;
            state = at ? progress::placed : std::max(state, progress::named);
            if (at)
                found.places[found.count++] = {wanted->what, wanted->displaced, code_address + offset + *at};
        }
        for (std::size_t i = 0; i < seen.size(); ++i) {
            const bool may_lack =
                !applies(wanted_sites[i]) || (wanted_sites[i].is_optional && seen[i] == progress::unseen);
            if (seen[i] != progress::placed && !may_lack) return false;
        }
        return true;
    }

    const function_table& functions_;
    std::string_view code_;
    unsigned release_;
};

/// Whether the section is loaded as code, from its own place in the file.
bool is_loaded_code(const elf_image& file, const Elf64_Shdr& section) noexcept {
    return file
        .find_segment([&](const Elf64_Phdr& each) {
            const std::uint64_t offset = section.sh_addr - each.p_vaddr;
            return each.p_type == PT_LOAD && (each.p_flags & PF_X) != 0 && offset <= each.p_filesz &&
                   section.sh_size <= each.p_filesz - offset && section.sh_offset == each.p_offset + offset;
        })
        .has_value();
}

obstacle find_sites(const elf_image& file, program& found) noexcept {
    if (!file.is_64_bit() || (!file.find_section(".go.buildinfo") && !file.find_section(".gopclntab")))
        return obstacle::not_go;
    if (file.header.e_machine != EM_X86_64) return obstacle::processor;
    const unsigned release = release_of(file);
    if (release < oldest_release || release > newest_release) return obstacle::release;
    // Such a file has its own libc, which sets the thread pointer. Any other has a place for `g` by it.
    if (found.is_static && (file.has_segment(PT_TLS) || file.header.e_type != ET_EXEC))
        return obstacle::static_cgo;
    const std::optional<Elf64_Shdr> code = file.find_section(".text");
    if (!code || !is_loaded_code(file, *code) || (!found.is_static && !file.has_segment(PT_TLS)))
        return obstacle::layout;
    const function_table functions{file, release};
    return site_search{functions, file.content_of(code), release}.find_all(code->sh_addr, found)
               ? obstacle::none
               : obstacle::layout;
}

}  // namespace

program examine(const elf_image& file) noexcept {
    program found{.is_static = !file.has_segment(PT_INTERP)};
    found.hindrance = find_sites(file, found);
    return found;
}

std::string_view describe(obstacle hindrance) noexcept {
    switch (hindrance) {
        case obstacle::processor:
            return "is written in Go, which is served on x86-64 only";
        case obstacle::release:
            return "was built by a Go release other than 1.19 to 1.26";
        case obstacle::static_cgo:
            return "is a Go program with a C library linked in statically";
        default:
            return "is written in Go, but its system calls are not where its release has them";
    }
}

}  // namespace usersmc::go
