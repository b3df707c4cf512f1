#pragma once
#include "core/executable/hosting.hpp"

/// An exec of a static Go program would leave the library behind, so it goes through the host program. For
/// the program's threads, outside any entry.
namespace usersmc::static_go {

/// False if the program is yet to be started in the usual way.
bool try_start(const char* path, char* const* list, char* const* environment, hosting::starter start,
               bool needs_own_libc = false);
void try_exec(const char* path, char* const* list, char* const* environment, bool needs_own_libc = false);

/// Calls `use(path)` with the file that execvp would try first, if there is one.
void with_path_of(const char* file, function_ref<void(const char*)> use);

}  // namespace usersmc::static_go
