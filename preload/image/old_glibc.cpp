#include "preload/image/old_glibc.hpp"

#include <gnu/libc-version.h>

#include "core/engine/entry.hpp"
#include "core/engine/process/escape.hpp"
#include "preload/image/musl.hpp"
#include "preload/routes/loaded_object.hpp"

#pragma weak gnu_get_libc_version

namespace usersmc::old_glibc {
namespace {

/// The release that has the last of USERSMC_REAL_FUNCTIONS, epoll_pwait2.
constexpr int has_every_function = 35;

/// Undoes what the loader has bound to the entry points that `withdraw_missing_functions` has withdrawn.
void unbind_withdrawn(const loaded_object& object, const loaded_object& ours) noexcept {
    const symbol_table symbols = object.symbols();
    symbols.for_each_binding([&](const Elf64_Sym& symbol, void*& slot) {
        if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK || symbol.st_shndx != SHN_UNDEF) return;
        const Elf64_Sym* const entry_point = ours.symbols().find(symbols.name_of(symbol));
        if (entry_point != nullptr && entry_point->st_value == 0) object.rebind(slot, nullptr);
    });
}

/// A program that probes for a function must not find an entry point that has nothing behind it.
void withdraw_missing_functions() noexcept {
    const std::optional<loaded_object> ours = loaded_object::ours();
    if (!ours) return;
    const symbol_table symbols = ours->symbols();
    ours->edit(std::as_bytes(symbols.all()), [&] {
        for (Elf64_Sym& symbol : symbols.all()) {
            const char* const name = symbols.name_of(symbol);
            const bool is_entry_point = symbol_table::is_function(symbol) && symbols.find(name) == &symbol;
            // The loader passes over a symbol with no value.
            if (is_entry_point && real::look_up_anywhere(name) == nullptr) symbol.st_value = 0;
        }
    });
    loaded_object::first([&](const loaded_object& object) {
        unbind_withdrawn(object, *ours);
        return false;
    });
}

[[gnu::constructor]] void adapt() {
    if (!is_before(has_every_function) && !musl::is_running()) return;
    const int errno_before = errno;
    const entry stay;
    withdraw_missing_functions();
    if (forbids_lanes()) escape::everything(diag::reason::escaped_libc, "lanes need glibc 2.34 or later");
    errno = errno_before;
}

}  // namespace

bool is_before(int minor) noexcept {
    if (musl::is_running()) return false;
    const char* text = gnu_get_libc_version();
    if (text[0] != '2' || text[1] != '.') return false;
    int own = 0;
    for (text += 2; *text >= '0' && *text <= '9'; ++text) own = own * 10 + (*text - '0');
    return own < minor;
}

}  // namespace usersmc::old_glibc
