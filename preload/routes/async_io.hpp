#pragma once
#include "core/engine/process/async_io.hpp"

namespace usersmc::async_io {

/// Our stand-in for the set-up function `name` of liburing or libaio, or null for any other name.
void* stand_in_for(const char* name) noexcept;

}  // namespace usersmc::async_io
