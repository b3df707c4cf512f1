#include "preload/libc/symbol_table.hpp"

#include <sys/auxv.h>

#include <algorithm>

namespace usersmc {
namespace {

// The words at the start of a GNU hash table.
enum : std::size_t { bucket_count, first_hashed, filter_size, header_words = 4 };

}  // namespace

symbol_table::symbol_table(Elf64_Addr base, const Elf64_Dyn* dynamic) noexcept : base_{base} {
    std::array<Elf64_Addr, 2> lists{};
    std::array<std::size_t, 2> sizes{};
    for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
        const Elf64_Xword value = dynamic->d_un.d_val;
        // The loader has added the base already, unless the section is read-only.
        const Elf64_Addr address = value < base ? value + base : value;
        if (dynamic->d_tag == DT_SYMTAB) symbols_ = at<Elf64_Sym>(address);
        if (dynamic->d_tag == DT_STRTAB) names_ = at<char>(address);
        if (dynamic->d_tag == DT_VERSYM) versions_ = at<Elf64_Half>(address);
        if (dynamic->d_tag == DT_GNU_HASH) gnu_hash_ = at<std::uint32_t>(address);
        if (dynamic->d_tag == DT_HASH) plain_hash_ = at<std::uint32_t>(address);
        if (dynamic->d_tag == DT_SONAME) soname_ = value;
        if (dynamic->d_tag == DT_RELA) lists[0] = address;
        if (dynamic->d_tag == DT_RELASZ) sizes[0] = value;
        if (dynamic->d_tag == DT_JMPREL) lists[1] = address;
        if (dynamic->d_tag == DT_PLTRELSZ) sizes[1] = value;
    }
    for (std::size_t i = 0; i < lists.size(); ++i)
        relocations_[i] = {at<Elf64_Rela>(lists[i]), sizes[i] / sizeof(Elf64_Rela)};
}

std::span<const std::uint32_t> symbol_table::buckets() const noexcept {
    return {gnu_hash_ + header_words + 2 * std::size_t{gnu_hash_[filter_size]}, gnu_hash_[bucket_count]};
}

bool symbol_table::ends_chain(std::uint32_t index) const noexcept {
    const std::uint32_t* chains = buckets().data() + buckets().size();
    return (chains[index - gnu_hash_[first_hashed]] & 1) != 0;
}

std::span<Elf64_Sym> symbol_table::all() const noexcept {
    if (gnu_hash_ == nullptr) return imports();
    std::uint32_t last = buckets().empty() ? 0 : std::ranges::max(buckets());
    if (last == 0) return imports();
    while (!ends_chain(last)) ++last;
    return {symbols_, std::size_t{last} + 1};
}

std::span<Elf64_Sym> symbol_table::imports() const noexcept {
    if (gnu_hash_ != nullptr) return {symbols_, gnu_hash_[first_hashed]};
    return {symbols_, plain_hash_ == nullptr ? 0 : plain_hash_[1]};
}

bool symbol_table::defines(std::size_t index, const char* name) const noexcept {
    constexpr Elf64_Half not_the_default = 0x8000;
    const Elf64_Sym& symbol = symbols_[index];
    return symbol.st_shndx != SHN_UNDEF && is_same_name(name_of(symbol), name) &&
           (versions_ == nullptr || (versions_[index] & not_the_default) == 0);
}

Elf64_Sym* symbol_table::find(const char* name) const noexcept {
    if (gnu_hash_ == nullptr || buckets().empty()) {
        for (std::size_t index = 0; index < imports().size(); ++index) {
            if (defines(index, name)) return &symbols_[index];
        }
        return nullptr;
    }
    std::uint32_t hash = 5381;
    for (const char* letter = name; *letter != '\0'; ++letter)
        hash = hash * 33 + static_cast<unsigned char>(*letter);
    for (std::uint32_t index = buckets()[hash % buckets().size()]; index != 0; ++index) {
        if (defines(index, name)) return &symbols_[index];
        if (ends_chain(index)) break;
    }
    return nullptr;
}

void* symbol_table::address_of(const Elf64_Sym& symbol) const noexcept {
    return at<void>(base_ + symbol.st_value);
}

void* symbol_table::resolve(const Elf64_Sym& symbol) const noexcept {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC) return address_of(symbol);
    return reinterpret_cast<void* (*)(unsigned long)>(address_of(symbol))(getauxval(AT_HWCAP));
}

bool symbol_table::has_soname(const char* name) const noexcept {
    return soname_ != 0 && is_same_name(names_ + soname_, name);
}

}  // namespace usersmc
