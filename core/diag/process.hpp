#pragma once

/// The process's life, as the preload layer tells it to the diagnostics.
///
/// Lock order: everything in core/diag may take the descriptor guard, so the guard comes after any lock that
/// is held around a call into it.
namespace usersmc::diag {

/// From the library's constructor: reads the settings before the program can change its environment, and
/// reports bad ones. Touches no file otherwise.
void start() noexcept;
/// Opens the log and capture files. Call it when the program makes a TCP socket, and before it gives up
/// privileges or its root directory. Costs no system call once they are open.
void prepare() noexcept;
/// Call it before a seccomp filter is installed. From then on nothing here makes a system call.
void enter_sandbox() noexcept;

/// These hold the descriptor guard across the fork.
void before_fork() noexcept;
void after_fork_in_parent() noexcept;
/// Every inherited report is then invalid: its next call, if any, must be `forget`.
void after_fork_in_child() noexcept;
/// After the last connection's `end`. Other threads may still be running. Harmless in a vfork child.
void at_exit() noexcept;

/// Without a system call, after the first.
int process_id() noexcept;
bool is_sandboxed() noexcept;

}  // namespace usersmc::diag
