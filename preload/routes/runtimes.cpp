#include "preload/routes/runtimes.hpp"

#include <algorithm>
#include <string_view>

#include "core/diag/log.hpp"
#include "core/engine/process/escape.hpp"
#include "preload/go/start.hpp"
#include "preload/libc/real.hpp"
#include "preload/routes/loaded_object.hpp"

namespace usersmc::runtimes {
namespace {

constinit std::atomic<bool> started{false};  // Orders nothing: it only ends the care taken at start-up.

bool is_go(const loaded_object& program) noexcept {
    // The note holds the build ID, which can be left out. The symbol comes with cgo.
    return program.has_note("Go") || program.symbols().find("_cgo_topofstack") != nullptr;
}

bool has_sanitizer(const loaded_object& program) noexcept {
    // A runtime that gcc has linked statically exports nothing but the functions that it intercepts.
    const symbol_table own = program.symbols();
    const auto is_intercepted = [&](const char* name) { return own.find(name) != nullptr; };
    if (std::ranges::all_of(std::array{"pthread_create", "strlen", "recvmsg"}, is_intercepted)) return true;
    const auto is_runtime = [](const loaded_object& each) {
        const symbol_table symbols = each.symbols();
        return symbols.find("__asan_init") != nullptr || symbols.find("__tsan_init") != nullptr;
    };
    return loaded_object::first(is_runtime).has_value();
}

/// A sanitizer cannot see our locks, so it would take what our own calls of memcpy and the like do for races.
void bind_to_libc_directly() noexcept {
    const std::optional<loaded_object> libc = loaded_object::libc();
    const std::optional<loaded_object> ours = loaded_object::ours();
    if (!libc || !ours) return;
    const symbol_table theirs = libc->symbols();
    const symbol_table own = ours->symbols();
    own.for_each_binding([&](const Elf64_Sym& symbol, void*& slot) {
        const std::string_view name = own.name_of(symbol);
        const bool touches_memory =
            name.starts_with("mem") || name.starts_with("str") || name == "bcmp" || name == "clock_gettime";
        const Elf64_Sym* const found = touches_memory ? theirs.find(name.data()) : nullptr;
        if (found != nullptr) ours->rebind(slot, theirs.resolve(*found));
    });
}

}  // namespace

void recognise() noexcept {
    const std::optional<loaded_object> program = loaded_object::program();
    if (program && has_sanitizer(*program)) {
        bind_to_libc_directly();
        escape::everything(diag::reason::sanitizer, "the program has a sanitizer's runtime");
    } else if (program && is_go(*program)) {
        const std::string_view obstacle = go::take_over(*program);
        if (!obstacle.empty()) {
            diag::log(diag::level::warn, "go_program", 0, "the program stays on TCP: it ", obstacle);
            escape::everything(diag::reason::go_program, obstacle);
        }
    } else if (program) {
        go::serve_as_host(*program);
    }
    started.store(true, std::memory_order_relaxed);
}

bool are_started() noexcept {
    return started.load(std::memory_order_relaxed);
}

bool is_address_sanitizer(const void* code) noexcept {
    const void* const start = real::look_up("__asan_init");
    const auto has_both = [&](const loaded_object& each) {
        return each.contains(start) && each.contains(code);
    };
    return start != nullptr && loaded_object::first(has_both).has_value();
}

}  // namespace usersmc::runtimes
