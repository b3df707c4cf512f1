#pragma once
#include "core/diag/reason.hpp"

/// Starts and stops the thread that runs the control plane. For the program's threads, with no lock held.
namespace usersmc::control_thread {

bool is_running() noexcept;
/// None, or why there is no thread. Not for signal handlers, unless it is running.
diag::reason start() noexcept;
/// See fabric::poll. Does nothing without a control plane.
void poll_fabrics(bool thorough) noexcept;

/// For a thread that is about to sleep; see fabric::lead.
class leadership {
public:
    leadership() noexcept;
    ~leadership();
    leadership(const leadership&) = delete;
    leadership& operator=(const leadership&) = delete;

    /// Negative if this thread does not lead.
    [[nodiscard]] int fd() const noexcept { return fd_; }
    bool was_interrupted = false;

private:
    int fd_ = -1;
};

/// While it lives, the process has no thread of ours; lanes stay open. The new thread inherits the caller's
/// credentials, root and namespaces. If it cannot be started, the control plane is torn down.
class pause {
public:
    pause() noexcept;
    ~pause();
    pause(const pause&) = delete;
    pause& operator=(const pause&) = delete;

    /// Puts every connection back on TCP and closes the control plane's descriptors. It is rebuilt on need.
    void tear_down() noexcept;
    /// See control_socket::prepare_for_confinement.
    static void prepare_for_confinement() noexcept;

private:
    bool was_running_;
};

}  // namespace usersmc::control_thread
