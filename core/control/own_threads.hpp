#pragma once
#include <pthread.h>

/// Threads of the library's own, which the program is not to notice.
namespace usersmc::own_threads {

/// With every signal blocked.
bool create(pthread_t& thread, void* (*body)(void*), void* argument) noexcept;
/// Returns once the thread has left the process. `id` is its kernel ID, which it has stored itself.
void await(pthread_t thread, const long& id) noexcept;

/// libc ends the process when its count of threads falls to 0, which ours must not prevent. So each is taken
/// out of the count while it runs. False if it is the only one left; then it stays in, and should end.
bool leave_libcs_count() noexcept;
void rejoin_libcs_count() noexcept;

}  // namespace usersmc::own_threads
