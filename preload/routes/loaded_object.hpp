#pragma once
#include <optional>

#include "preload/libc/real.hpp"
#include "preload/libc/symbol_table.hpp"

namespace usersmc {

/// The program or one of its libraries, as the loader has mapped it.
class loaded_object {
public:
    explicit loaded_object(const dl_phdr_info& info) noexcept
        : base_{info.dlpi_addr}, segments_{info.dlpi_phdr, info.dlpi_phnum} {}

    /// The first for which `matches(object)` holds. The program comes first, and then the order is that of a
    /// search for a symbol.
    template <class Matches>
    static std::optional<loaded_object> first(Matches matches) noexcept {
        std::pair<Matches&, std::optional<loaded_object>> search{matches, std::nullopt};
        real::dl_iterate_phdr(
            +[](dl_phdr_info* info, std::size_t /*size*/, void* pending) {
                auto& [test, found] = *static_cast<decltype(search)*>(pending);
                if (const loaded_object object{*info}; test(object)) found = object;
                return found ? 1 : 0;
            },
            &search);
        return search.second;
    }
    static std::optional<loaded_object> program() noexcept;
    static std::optional<loaded_object> libc() noexcept;
    static std::optional<loaded_object> ours() noexcept;

    [[nodiscard]] Elf64_Addr base() const noexcept { return base_; }
    [[nodiscard]] bool contains(const void* address) const noexcept;
    [[nodiscard]] symbol_table symbols() const noexcept;
    /// Whether `owner` has put a note in it.
    [[nodiscard]] bool has_note(const char* owner) const noexcept;

    /// Runs `change` with `bytes` of the object writable, if they can be made so. One thread at a time.
    template <class Change>
    bool edit(std::span<const std::byte> bytes, Change change) const noexcept {
        if (!protect(bytes, true)) return false;
        change();
        protect(bytes, false);
        return true;
    }
    /// Fills one of the slots of symbol_table::for_each_binding anew.
    void rebind(void*& slot, void* target) const noexcept {
        edit(std::as_bytes(std::span{&slot, 1}), [&] { slot = target; });
    }

private:
    [[nodiscard]] const Elf64_Phdr* segment_at(const void* address, Elf64_Word type) const noexcept;
    bool protect(std::span<const std::byte> bytes, bool for_writing) const noexcept;

    Elf64_Addr base_;
    std::span<const Elf64_Phdr> segments_;
};

}  // namespace usersmc
