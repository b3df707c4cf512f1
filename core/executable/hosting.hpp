#pragma once
#include <string_view>

#include "base/function_ref.hpp"
#include "base/mapping.hpp"

/// A static Go program loads no library, so a dynamic *host* program is run in its place, and the library
/// maps the real one into that. Nothing here takes memory, so a vfork child may use it.
namespace usersmc::hosting {

/// Beside the library.
inline constexpr std::string_view host_name = "usersmc-go-host";

/// The host's environment is the program's, then an LD_PRELOAD of the library alone, then this.
inline constexpr std::string_view program_variable = "USERSMC_HOSTED_PROGRAM=";
inline constexpr int added_variables = 2;

/// The whole of an open regular file, or nothing.
mapping content_of(int fd) noexcept;

/// Whether the kernel would run the open file at `path`, and change nothing about the process for it.
bool is_ordinary_exec(int fd, const char* path) noexcept;

bool needs_host(const char* path) noexcept;

/// execve or its like. Returns whether the program has been started.
using starter = function_ref<bool(const char* path, char* const* list, char* const* environment)>;

struct request {
    /// Where the library is.
    std::string_view directory;
    const char* path;
    char* const* list;
    char* const* environment;
    /// The system's loader has been tried, and belongs to a libc that is of no use.
    bool needs_own_libc = false;
};

/// False if the program is yet to be started, as it also is when its environment does not name the library.
bool start_in_host(const request& asked, starter start);

}  // namespace usersmc::hosting
