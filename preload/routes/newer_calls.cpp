#include "preload/routes/newer_calls.hpp"

#include <algorithm>
#include <atomic>

#include "preload/libc/real.hpp"
#include "preload/routes/loaded_object.hpp"

namespace usersmc::newer_calls {
namespace {

#define USERSMC_NAME(name) #name,
constexpr std::array newer_names{USERSMC_NEWER_FUNCTIONS(USERSMC_NAME)};
#undef USERSMC_NAME
constinit std::atomic<bool> are_hidden{false};  // Whoever sets it does the hiding.

bool is_weak_and_missing(const symbol_table& symbols, const Elf64_Sym& symbol) noexcept {
    return ELF64_ST_BIND(symbol.st_info) == STB_WEAK && symbol.st_shndx == SHN_UNDEF &&
           std::ranges::any_of(newer_names, [&](const char* name) {
               return is_same_name(name, symbols.name_of(symbol)) && real::look_up(name) == nullptr;
           });
}

}  // namespace

void unbind_missing() noexcept {
    loaded_object::first([](const loaded_object& object) {
        const symbol_table symbols = object.symbols();
        for (const Elf64_Sym& wanted : symbols.imports()) {
            if (!is_weak_and_missing(symbols, wanted)) continue;
            const std::optional<loaded_object> ours = loaded_object::ours();
            symbols.for_each_binding([&](const Elf64_Sym& symbol, void*& slot) {
                if (&symbol == &wanted && ours && ours->contains(slot)) object.rebind(slot, nullptr);
            });
        }
        return false;
    });
}

void hide_missing() noexcept {
    if (are_hidden.load() || are_hidden.exchange(true)) return;
    const std::optional<loaded_object> ours = loaded_object::ours();
    if (!ours) return;
    for (const char* name : newer_names) {
        Elf64_Sym* const symbol = ours->symbols().find(name);
        if (symbol == nullptr || real::look_up_anywhere(name) != nullptr) continue;
        // The loader passes over a symbol with no value.
        ours->edit(std::as_bytes(std::span{symbol, 1}), [&] { symbol->st_value = 0; });
    }
}

}  // namespace usersmc::newer_calls
