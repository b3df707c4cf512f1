#include "preload/routes/redirection.hpp"

#include <algorithm>
#include <atomic>

#include "core/engine/process/escape.hpp"
#include "preload/libc/real.hpp"
#include "preload/routes/loaded_object.hpp"

namespace usersmc::redirection {
namespace {

/// What has become of the functions of libc's that we interpose. Fixed once `is_decided` is set.
class libc_functions {
public:
    void redirect(const loaded_object& libc, const loaded_object& ours) noexcept {
        const symbol_table theirs = libc.symbols();
        const symbol_table entries = ours.symbols();
        const std::span<Elf64_Sym> all = theirs.all();
        for (const Elf64_Sym& symbol : all) note(symbol, theirs, entries);
        const bool is_edited = libc.edit(std::as_bytes(all), [&] {
            for (Elf64_Sym& symbol : all) {
                // Another thread's search may see either value.
                if (const void* target = target_of(symbol, theirs, entries))
                    std::atomic_ref{symbol.st_value}.store(reinterpret_cast<Elf64_Addr>(target) -
                                                           libc.base());
            }
        });
        if (is_edited) return;
        for (function& each : std::span{functions_}.first(count_)) each.entry = nullptr;
    }

    [[nodiscard]] bool has_left(const void* address) const noexcept {
        return std::ranges::any_of(
            known(), [&](const function& each) { return each.address == address && each.entry == nullptr; });
    }
    [[nodiscard]] bool has_left_any() const noexcept {
        return std::ranges::any_of(known(), [](const function& each) { return each.entry == nullptr; });
    }

private:
    struct function {
        const void* address;
        /// Null if it stays libc's.
        const void* entry;
    };

    [[nodiscard]] std::span<const function> known() const noexcept { return {functions_.data(), count_}; }

    void note(const Elf64_Sym& symbol, const symbol_table& theirs, const symbol_table& entries) noexcept {
        const char* const name = theirs.name_of(symbol);
        const Elf64_Sym* const entry = symbol_table::is_function(symbol) ? entries.find(name) : nullptr;
        if (entry == nullptr || count_ == functions_.size()) return;
        // A library between us and libc would be given us as its next definition, and call in a circle.
        const Elf64_Sym* const current = theirs.find(name);
        const bool is_next = current != nullptr && real::look_up(name) == theirs.address_of(*current);
        functions_[count_++] = {theirs.address_of(symbol), is_next ? entries.address_of(*entry) : nullptr};
    }

    /// By its address, which covers every alias and version.
    [[nodiscard]] const void* target_of(const Elf64_Sym& symbol, const symbol_table& theirs,
                                        const symbol_table& entries) const noexcept {
        const void* const address = theirs.address_of(symbol);
        const auto found = std::ranges::find(known(), address, &function::address);
        if (!symbol_table::is_function(symbol) || found == known().end() || has_left(address)) return nullptr;
        const Elf64_Sym* const namesake = entries.find(theirs.name_of(symbol));
        return namesake != nullptr ? entries.address_of(*namesake) : found->entry;
    }

    std::array<function, 512> functions_{};
    std::size_t count_ = 0;
};

constinit libc_functions interposed;
constinit std::atomic<bool> is_decided{false};  // Set under the descriptor guard, after `interposed`.

void redirect_once() noexcept {
    if (is_decided.load()) return;
    const std::optional<loaded_object> libc = loaded_object::libc();
    const std::optional<loaded_object> ours = loaded_object::ours();
    real::look_up_all();
    // The guard is the lock that a fork waits for.
    const descriptor_guard guard;
    if (is_decided.load()) return;
    if (libc && ours) interposed.redirect(*libc, *ours);
    is_decided.store(true);
}

/// Whether the code at `caller` is in a library that we pass calls on to, so that we have seen them already.
bool is_behind_us(const void* caller) noexcept {
    const auto object =
        loaded_object::first([&](const loaded_object& each) { return each.contains(caller); });
    if (!object) return false;
#define USERSMC_IS_NEXT(name) object->contains(reinterpret_cast<const void*>(real::name.address())),
    const std::array is_next{USERSMC_REAL_FUNCTIONS(USERSMC_IS_NEXT)};
#undef USERSMC_IS_NEXT
    return std::ranges::count(is_next, true) > 0;
}

}  // namespace

void before_handing_out(const void* found, const void* caller) noexcept {
    const std::optional<loaded_object> libc = loaded_object::libc();
    if (!libc || !libc->contains(found) || is_behind_us(caller)) return;
    redirect_once();
    if (interposed.has_left(found))
        escape::everything(diag::reason::escaped_libc, "the program took a function from libc's own handle");
}

void before_search(const char* name, const void* caller) noexcept {
    if (is_decided.load()) return;
    const std::optional<loaded_object> ours = loaded_object::ours();
    if (ours && ours->symbols().find(name) != nullptr && !is_behind_us(caller)) redirect_once();
}

void before_deep_binding() noexcept {
    redirect_once();
    if (interposed.has_left_any())
        escape::everything(diag::reason::escaped_libc, "the program loaded a library with RTLD_DEEPBIND");
}

}  // namespace usersmc::redirection
