#pragma once
#include <sys/types.h>

#include "core/diag/status_format.hpp"

/// This process's status file, created with its first record.
namespace usersmc::diag::status_file {

/// A free record. If there can be no file it is private memory that the tools cannot see; without that, null.
status_record* acquire() noexcept;
bool is_published(const status_record& record) noexcept;
/// Takes back a record that its owner has marked free.
void release(status_record* record) noexcept;

/// Creates the file now, while the run directory can be reached.
void prepare() noexcept;
/// The run directory is a new one: makes the file there too.
void create_again() noexcept;
/// Copies the records to the file, after a change. To keep that cheap it does nothing, and returns false,
/// when changes come fast; a later call makes up for it.
bool refresh() noexcept;
/// The same, however recent the last copy is.
void refresh_now() noexcept;

/// The file's mode, or 0. These two need the descriptor guard.
mode_t permissions() noexcept;
void set_permissions(mode_t mode) noexcept;

/// In a forked child, with the descriptor guard held: lets go of the parent's file.
void abandon() noexcept;
/// At exit: moves the counts to the stats. A file with connections in it is left to the next sweep.
void remove() noexcept;

}  // namespace usersmc::diag::status_file
