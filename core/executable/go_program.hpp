#pragma once
#include <array>

#include "core/executable/elf_image.hpp"

/// Finds the places where a Go program's runtime makes the system calls that concern us.
namespace usersmc::go {

inline constexpr unsigned oldest_release = 19;
inline constexpr unsigned newest_release = 26;
inline constexpr std::string_view syscall_instruction = "\x0f\x05";

struct site {
    enum class kind : std::uint8_t { call, new_thread, end_of_thread, new_process, thread_pointer };

    kind what{};
    /// Whole instructions, which end at the SYSCALL, make room for a jump, and run as well from elsewhere.
    std::string_view displaced;
    /// Of those, as linked.
    std::uint64_t address = 0;
};

enum class obstacle : std::uint8_t { none, not_go, processor, release, layout, static_cgo };

struct program {
    obstacle hindrance = obstacle::none;
    /// It has no loader, and so needs the host program.
    bool is_static = false;
    std::array<site, 12> places{};
    std::size_t count = 0;

    [[nodiscard]] std::span<const site> sites() const noexcept { return std::span{places}.first(count); }
};

/// Gives every site, or an obstacle.
program examine(const elf_image& file) noexcept;

/// Completes "PROGRAM …".
std::string_view describe(obstacle hindrance) noexcept;

}  // namespace usersmc::go
