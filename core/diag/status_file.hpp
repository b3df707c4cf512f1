#pragma once
#include "core/diag/status_format.hpp"

/// This process's status file, created with its first record.
namespace usersmc::diag::status_file {

/// A free record. If the file has no room it is private memory that the tools cannot see; without that, null.
status_record* acquire() noexcept;
/// Takes back a record that its owner has marked free.
void release(status_record* record) noexcept;

/// In a forked child, with the descriptor guard held: lets go of the parent's file.
void abandon() noexcept;
/// At exit. A file with connections in it is left to the next sweep, which saves their totals.
void remove() noexcept;

}  // namespace usersmc::diag::status_file
