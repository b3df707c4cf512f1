#pragma once
#include <optional>
#include <span>

#include "base/hidden_fd.hpp"
#include "core/diag/reason.hpp"
#include "core/negotiate/peer_registry.hpp"

namespace usersmc {

/// Why the control plane could not be set up.
struct setup_failure {
    diag::reason why;
    std::string_view detail;
};

/// This process's listening Unix socket in the run directory, named by its token. There is one at a time.
/// Once the process has lost the directory, the socket outlives this object and serves the next.
class control_socket {
public:
    /// Throws setup_failure.
    control_socket();
    ~control_socket();
    control_socket(const control_socket&) = delete;
    control_socket& operator=(const control_socket&) = delete;

    /// Each control thread calls this first: a Unix socket's path cannot be relative to a descriptor.
    static void enter_run_directory() noexcept;
    /// The run directory is about to be given up: makes the socket now, unless there is one, and asks peers
    /// to dial. For a thread that has entered the directory.
    static void prepare_for_confinement() noexcept;
    /// Removes the socket of a process that has ended without doing so itself.
    static void remove_if_stale(process_token token) noexcept;
    /// At exit, from any thread. Does nothing in a forked child.
    static void remove_own() noexcept;

    [[nodiscard]] static process_token token() noexcept;
    [[nodiscard]] static int fd() noexcept;
    /// Empty if nobody is there, or there is no descriptor; then `error` is the negative errno.
    static hidden_fd accept(long& error) noexcept;
    static hidden_fd dial(process_token token, long& error) noexcept;
    /// Leaves one message at a peer's control socket, with no descriptor of the library's share.
    static void leave_message(process_token token, std::span<const std::byte> message) noexcept;
};

}  // namespace usersmc
