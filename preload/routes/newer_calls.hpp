#pragma once

/// We export functions that only a newer libc has. Where nothing behind us defines one, a program that probes
/// for it must not find ours. Call these inside an entry.
namespace usersmc::newer_calls {

/// At start-up: clears the weak references that the loader has bound to them.
void unbind_missing() noexcept;
/// Before the loader searches for symbols again.
void hide_missing() noexcept;

}  // namespace usersmc::newer_calls
