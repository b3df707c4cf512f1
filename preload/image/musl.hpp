#pragma once
#include <link.h>
#include <sys/socket.h>

/// musl's view of its loaded objects. Null under glibc.
extern "C" [[gnu::weak, gnu::visibility("default")]] r_debug* _dl_debug_addr;

/// The library is built with glibc, and musl loads the same file. These are the places where they differ.
namespace usersmc::musl {

inline bool is_running() noexcept {
    return &_dl_debug_addr != nullptr;
}

/// Where glibc and the kernel have lengths of 64 bits, musl has 32 and padding, which may hold anything.
void clear_padding(const msghdr& message, bool has_control_messages) noexcept;

/// As front_end::sleep. musl ends a cancelled thread without unwinding its stack, which the engine's waits
/// are linked into. So that sleep is only interrupted, and `end_if_cancelled` ends the thread on its way out.
long sleep(long number, long a, long b, long c, long d, long e, long f) noexcept;
void end_if_cancelled();

}  // namespace usersmc::musl
