#pragma once
#include <cstdint>

namespace usersmc {
/// From the kernel's generator, so a forked child never repeats its parent. Never blocks.
std::uint64_t random_word() noexcept;
}  // namespace usersmc
