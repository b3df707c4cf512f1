#pragma once
#include <link.h>

#include <array>
#include <cstdint>
#include <span>

namespace usersmc {

/// The dynamic symbols of a loaded object. It takes no lock and no memory, so it works in a signal handler,
/// and while an allocator or a sanitizer is starting.
class symbol_table {
public:
    symbol_table(Elf64_Addr base, const Elf64_Dyn* dynamic) noexcept;

    [[nodiscard]] std::span<Elf64_Sym> all() const noexcept;
    /// A part of `all` that has every undefined symbol.
    [[nodiscard]] std::span<Elf64_Sym> imports() const noexcept;
    /// The definition of `name` that dlsym would take, or null.
    [[nodiscard]] Elf64_Sym* find(const char* name) const noexcept;
    [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const noexcept {
        return names_ + symbol.st_name;
    }
    [[nodiscard]] void* address_of(const Elf64_Sym& symbol) const noexcept;
    /// The same, but for a function with several builds it is that of the one for this machine.
    [[nodiscard]] void* resolve(const Elf64_Sym& symbol) const noexcept;
    [[nodiscard]] bool has_soname(const char* name) const noexcept;

    /// Calls `visit(symbol, slot)` for each word that the loader fills with a symbol's address.
    template <class Visit>
    void for_each_binding(Visit visit) const {
        for (const std::span<const Elf64_Rela> list : relocations_) {
            for (const Elf64_Rela& each : list) {
                if (const auto index = ELF64_R_SYM(each.r_info); index != 0)
                    visit(symbols_[index], *at<void*>(base_ + each.r_offset));
            }
        }
    }

    static bool is_function(const Elf64_Sym& symbol) noexcept {
        return symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
    }

private:
    template <class T>
    static T* at(Elf64_Addr address) noexcept {
        return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
    }
    [[nodiscard]] bool defines(std::size_t index, const char* name) const noexcept;
    [[nodiscard]] std::span<const std::uint32_t> buckets() const noexcept;
    [[nodiscard]] bool ends_chain(std::uint32_t index) const noexcept;

    Elf64_Addr base_;
    Elf64_Sym* symbols_ = nullptr;
    const char* names_ = nullptr;
    const Elf64_Half* versions_ = nullptr;
    const std::uint32_t* gnu_hash_ = nullptr;
    const std::uint32_t* plain_hash_ = nullptr;
    std::size_t soname_ = 0;
    std::array<std::span<const Elf64_Rela>, 2> relocations_;
};

/// Not strcmp, which a sanitizer replaces.
inline bool is_same_name(const char* one, const char* other) noexcept {
    for (; *one == *other; ++one, ++other) {
        if (*one == '\0') return true;
    }
    return false;
}

}  // namespace usersmc
