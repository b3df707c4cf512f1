#include "preload/routes/loaded_object.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <string_view>

#include "base/sys.hpp"
#include "preload/image/musl.hpp"

namespace usersmc {

std::optional<loaded_object> loaded_object::program() noexcept {
    return first([](const loaded_object& /*any*/) { return true; });
}

std::optional<loaded_object> loaded_object::libc() noexcept {
    return first([](const loaded_object& each) {
        return each.symbols().has_soname("libc.so.6") ||
               (musl::is_running() && each.symbols().find("_dl_debug_addr") != nullptr);
    });
}

std::optional<loaded_object> loaded_object::ours() noexcept {
    return first([](const loaded_object& each) { return each.contains(_DYNAMIC); });
}

const Elf64_Phdr* loaded_object::segment_at(const void* address, Elf64_Word type) const noexcept {
    const Elf64_Addr offset = reinterpret_cast<Elf64_Addr>(address) - base_;
    const auto found = std::ranges::find_if(segments_, [&](const Elf64_Phdr& each) {
        return each.p_type == type && offset - each.p_vaddr < each.p_memsz;
    });
    return found == segments_.end() ? nullptr : &*found;
}

bool loaded_object::contains(const void* address) const noexcept {
    return segment_at(address, PT_LOAD) != nullptr;
}

symbol_table loaded_object::symbols() const noexcept {
    const auto found = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    return {base_, found == segments_.end() ? nullptr : std::bit_cast<Elf64_Dyn*>(base_ + found->p_vaddr)};
}

bool loaded_object::has_note(const char* owner) const noexcept {
    for (const Elf64_Phdr& segment : segments_) {
        const auto* const notes = std::bit_cast<const char*>(base_ + segment.p_vaddr);
        if (segment.p_type != PT_NOTE || !contains(notes)) continue;
        const std::size_t step = segment.p_align == 8 ? 8 : 4;
        const auto aligned = [&](std::size_t size) { return (size + step - 1) / step * step; };
        for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
            const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + at);
            at += sizeof note;
            if (at + note.n_namesz > segment.p_memsz) break;
            const std::string_view name{notes + at, note.n_namesz};
            if (name.substr(0, name.find('\0')) == owner) return true;
            at = aligned(aligned(at + note.n_namesz) + note.n_descsz);
        }
    }
    return false;
}

bool loaded_object::protect(std::span<const std::byte> bytes, bool for_writing) const noexcept {
    const Elf64_Phdr* const segment = segment_at(bytes.data(), PT_LOAD);
    if (segment == nullptr) return false;
    const Elf64_Addr page_start = ~(getauxval(AT_PAGESZ) - 1);
    const auto start = reinterpret_cast<Elf64_Addr>(bytes.data());
    // The loader has sealed the whole pages of this segment, and left the last part of one as it was.
    const Elf64_Phdr* const sealed = segment_at(bytes.data(), PT_GNU_RELRO);
    const bool is_sealed =
        sealed != nullptr && start < ((base_ + sealed->p_vaddr + sealed->p_memsz) & page_start);
    if ((segment->p_flags & PF_W) != 0 && !is_sealed) return true;
    const int access =
        PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0) | (for_writing ? PROT_WRITE : 0);
    return sys::call(SYS_mprotect, start & page_start, start + bytes.size() - (start & page_start), access) ==
           0;
}

}  // namespace usersmc
