#pragma once

/// Language runtimes and sanitizers that make system calls of their own.
namespace usersmc::runtimes {

/// At start-up, inside an entry: takes Go's over, or keeps a process that has one on TCP.
void recognise() noexcept;
/// Whether `recognise` has run. A sanitizer starts earlier, and must be left alone until then.
bool are_started() noexcept;
/// Whether `code` is part of AddressSanitizer's shared runtime.
bool is_address_sanitizer(const void* code) noexcept;

}  // namespace usersmc::runtimes
