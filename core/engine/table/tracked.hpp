#pragma once
#include <cstdint>

#include "base/ref_counted.hpp"

namespace usersmc {

/// What the descriptor table knows of an open file: a TCP socket or an epoll set.
struct tracked {
    enum class kind : std::uint8_t { socket, epoll };
    /// The same for every object that ever lives at this address, so it can be read through a stale pointer.
    kind what;
    /// How many of the program's descriptors name it. Guarded by the object's lock.
    int aliases = 1;
};

}  // namespace usersmc
