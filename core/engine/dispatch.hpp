#pragma once
#include <bit>
#include <optional>
#include <type_traits>

#include "core/engine/front_end.hpp"

namespace usersmc {

struct system_call {
    /// A register's value, as whatever type the callee takes.
    struct word {
        long value;

        template <class T>
        operator T() const noexcept {  // NOLINT(google-explicit-constructor)
            if constexpr (std::is_pointer_v<T>) {
                return std::bit_cast<T>(value);
            } else {
                return static_cast<T>(value);
            }
        }
    };

    long number;
    word a, b, c, d, e, f;
};

namespace engine {

/// The way in for a front end that has only numbers and registers. `kernel` makes the program's call, at
/// times with other arguments. Nothing is returned, and nothing done, for a call that is of no concern to the
/// engine. For the program's threads, outside any entry.
std::optional<long> dispatch(const system_call& call, function_ref<long(const system_call&)> kernel);

}  // namespace engine
}  // namespace usersmc
