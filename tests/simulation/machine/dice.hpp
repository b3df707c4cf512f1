#pragma once
#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>

#include "base/clock.hpp"

namespace usersmc::simulation {

/// The only source of chance. Its numbers are the same with every compiler and library.
class dice {
public:
    explicit dice(std::uint64_t seed = 0) noexcept : state_{seed} {}

    std::uint64_t next() noexcept {
        std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
        mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
        mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
        return mixed ^ mixed >> 32;
    }
    std::size_t below(std::size_t limit) noexcept { return next() % limit; }
    bool one_in(std::size_t cases) noexcept { return below(cases) == 0; }

    template <class T>
    T among(std::initializer_list<T> choices) noexcept {
        return choices.begin()[below(choices.size())];
    }

    /// From 1 to `most`, each order of magnitude as often as any other.
    std::size_t up_to(std::size_t most) noexcept {
        const std::size_t floor = std::size_t{1} << below(static_cast<std::size_t>(std::bit_width(most)));
        return std::min(most, floor + below(floor));
    }
    duration up_to(duration most) noexcept { return 1us * up_to(static_cast<std::size_t>(most / 1us)); }

private:
    std::uint64_t state_;
};

}  // namespace usersmc::simulation
