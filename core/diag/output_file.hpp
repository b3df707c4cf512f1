#pragma once
#include <string_view>

#include "core/config/files.hpp"
#include "core/config/settings.hpp"

namespace usersmc::diag {

/// Opens a file that a setting names, so that nobody can steer our writes elsewhere by a symbolic link. Only
/// the system's own links are followed: those to directories that root alone can have placed, as /var/run,
/// and the names of open descriptors, as /dev/stderr. Any other gives ELOOP.
config::brief_file open_output(const config::path_text& path, int flags, mode_t mode) noexcept;
/// Why that failed.
std::string_view output_error_text(int error) noexcept;

}  // namespace usersmc::diag
