#pragma once
#include <dirent.h>

#include <cstdio>

#include "core/engine/calls/descriptors.hpp"

/// calls::issued, for libc's objects that hold a descriptor.
namespace usersmc {

using calls::before_issuing;
using calls::issued;

inline FILE* issued(FILE* stream) {
    if (stream != nullptr) issued(fileno_unlocked(stream));
    return stream;
}

inline DIR* issued(DIR* directory) {
    if (directory != nullptr) issued(dirfd(directory));
    return directory;
}

}  // namespace usersmc
