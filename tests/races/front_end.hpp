#pragma once
#include <type_traits>

#include "core/engine/dispatch.hpp"

namespace usersmc::races {

long dispatch(const system_call& asked);

template <class T>
system_call::word word_of(T value) noexcept {
    if constexpr (std::is_pointer_v<T>) {
        return {reinterpret_cast<long>(value)};
    } else {
        return {static_cast<long>(value)};
    }
}

/// A system call that goes through the engine. A failure is a negative errno.
template <class... Arguments>
long call(long number, Arguments... arguments) {
    return dispatch({number, word_of(arguments)...});
}

}  // namespace usersmc::races
