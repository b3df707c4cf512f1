#pragma once
#include <cstdint>

namespace usersmc {

/// Whose code a thread is running, which decides what a call to an interposed function means.
enum class thread_role : std::uint8_t {
    program,
    /// A thread of the program inside one of our entry points: nested calls go straight to libc.
    library,
    /// The control plane: as `library`, and descriptors that other libraries make for it are hidden.
    control,
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local thread_role this_thread_role =
    thread_role::program;

}  // namespace usersmc
