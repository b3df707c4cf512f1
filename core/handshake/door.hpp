#pragma once
#include <optional>

#include "base/hidden_fd.hpp"
#include "core/diag/reason.hpp"
#include "core/handshake/board.hpp"

namespace usersmc {

/// Why the control plane could not be set up.
struct setup_failure {
    diag::reason why;
    std::string_view detail;
};

/// This process's listening Unix socket in the run directory, named by its token.
class door {
public:
    /// Throws setup_failure.
    door();
    ~door();
    door(const door&) = delete;
    door& operator=(const door&) = delete;

    /// Each control thread calls this first: a Unix socket's path cannot be relative to a descriptor.
    static void enter_run_directory() noexcept;
    /// Removes the socket of a process that has ended without doing so itself.
    static void remove_if_stale(process_token token) noexcept;
    /// At exit, from any thread. Does nothing in a forked child.
    static void remove_own() noexcept;

    [[nodiscard]] process_token token() const noexcept { return token_; }
    [[nodiscard]] int fd() const noexcept { return socket_.get(); }
    /// Empty if nobody is there, or there is no descriptor; then `error` is the negative errno.
    hidden_fd accept(long& error) const noexcept;
    static hidden_fd dial(process_token token, long& error) noexcept;

private:
    process_token token_ = 0;
    hidden_fd socket_;
};

}  // namespace usersmc
