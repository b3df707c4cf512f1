#include "preload/go/patches.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/sys.hpp"
#include "core/socket/cpu_contention.hpp"
#include "preload/go/trampoline.hpp"

namespace usersmc::go::patches {
namespace {

constexpr std::uintptr_t page = 4096;
constexpr int executable = PROT_READ | PROT_EXEC;

/// With the addresses of this run. Fixed before the program starts.
constinit program patched;

char* start_of(const site& place) noexcept {
    return std::bit_cast<char*>(place.address);
}
char* syscall_of(const site& place) noexcept {
    return start_of(place) + place.displaced.size();
}

bool is_as_in_file(const site& place) noexcept {
    return std::string_view{start_of(place), place.displaced.size()} == place.displaced &&
           std::string_view{syscall_of(place), syscall_instruction.size()} == syscall_instruction;
}

/// The code stays executable, since a policy may refuse to make it so again.
bool protect(const site& place, int access) noexcept {
    return sys::call(SYS_mprotect, place.address / page * page, place.address % page + place.displaced.size(),
                     access) == 0;
}

/// A page that a jump from the program's code reaches, or null.
char* page_near(std::uintptr_t code) noexcept {
    constexpr std::uintptr_t farthest = std::uintptr_t{1} << 30;
    for (std::uintptr_t distance = page; distance < std::min(code, farthest);
         distance += std::max(page, distance / 8 / page * page)) {
        const long found = sys::call(SYS_mmap, code / page * page - distance, page, executable | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        if (found != -EEXIST) return found < 0 ? nullptr : std::bit_cast<char*>(found);
    }
    return nullptr;
}

/// Writes an instruction that ends with the distance to `target`, and returns its end.
char* write_relative(char* at, std::string_view opcode, const void* target) noexcept {
    at = std::ranges::copy(opcode, at).out;
    const auto distance = static_cast<std::int32_t>(sys::word(target) - sys::word(at + 4));
    std::memcpy(at, &distance, sizeof distance);
    return at + sizeof distance;
}

void write_stubs(char* stubs) noexcept {
    constexpr std::string_view load_rcx = "\x48\x8d\x0d";
    constexpr std::string_view jump_through = "\xff\x25";
    constexpr std::string_view jump = "\xe9";
    const long trampoline = sys::word(&usersmc_go_trampoline);
    std::memcpy(stubs, &trampoline, sizeof trampoline);
    char* next = stubs + sizeof trampoline;
    for (const site& place : patched.sites()) {
        char* const stub = next;
        next = std::ranges::copy(place.displaced, next).out;
        next = write_relative(next, load_rcx, syscall_of(place));
        next = write_relative(next, jump_through, stubs);
        std::fill(write_relative(start_of(place), jump, stub), syscall_of(place), '\xcc');
    }
}

}  // namespace

bool apply(const program& found, std::uintptr_t bias) noexcept {
    patched = found;
    for (site& place : patched.places) place.address += bias;
    const std::span<const site> sites = patched.sites();
    char* const stubs = std::ranges::all_of(sites, is_as_in_file) && prepare_stacks()
                            ? page_near(sites.front().address)
                            : nullptr;
    if (stubs == nullptr) return false;
    const bool is_writable =
        std::ranges::all_of(sites, [](const site& place) { return protect(place, executable | PROT_WRITE); });
    if (is_writable) write_stubs(stubs);
    // The runtime's monitor thread preempts the others often, and for only a moment.
    if (is_writable) cpu_contention::usual_preemption = 2us;
    for (const site& place : sites) protect(place, executable);
    sys::call(SYS_mprotect, stubs, page, executable);
    return is_writable;
}

site::kind kind_at(const char* place) noexcept {
    return std::ranges::find(patched.sites(), place, syscall_of)->what;
}

}  // namespace usersmc::go::patches
