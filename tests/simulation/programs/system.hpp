#pragma once
#include <sys/syscall.h>

#include "base/sys.hpp"
#include "tests/simulation/kernel/kernel.hpp"

namespace usersmc::simulation {

/// A system call of a program's: through its engine, if it has one.
template <class... Args>
long call(long number, Args... args) {
    const std::array<long, 6> words{sys::word(args)...};
    const image* engine = kernel::caller().engine;
    return engine != nullptr ? engine->entries().call(number, words.data()) : os->call(number, words.data());
}

/// For a call that has no cause to fail.
template <class... Args>
int must(long number, Args... args) {
    const long result = call(number, args...);
    if (result < 0)
        cpu->fail("system call %ld failed with %s", number, strerrorname_np(static_cast<int>(-result)));
    return static_cast<int>(result);
}

}  // namespace usersmc::simulation
