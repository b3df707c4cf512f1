#pragma once
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "tools/common/scope.hpp"
#include "tools/common/status_reader.hpp"

namespace usersmc::tools {

/// The inner directory of SMC_RUNDIR, or else of the user's default.
std::filesystem::path own_run_directory();
/// That one; for root with no SMC_RUNDIR, every user's too.
std::set<std::filesystem::path> run_directories();
/// The entries of `directory` that start with `prefix`.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& directory, std::string_view prefix,
                                              std::error_code& error);

/// Calls `visit(name, fd)` for each file in them that starts with `prefix`. Creates nothing. Throws if its
/// own exists and cannot be read.
void for_each_run_file(std::string_view prefix, const std::function<void(const std::string&, int)>& visit);
/// One line on standard error, once for each file.
void warn_unreadable(const std::string& name, std::string_view why);

enum class include_dead : bool { no, yes };
/// Sweeps, then calls `read` while no counts move from status files to stats files.
void with_counts_at_rest(const std::function<void()>& read);
/// Reads each process's records in `where`, in order of pid. Warns about files that it cannot read. The dead
/// are those that have not been swept; if they are not wanted, it sweeps first.
std::vector<process_status> read_processes(const scope& where, include_dead dead = include_dead::no);

/// Opens the run directory, creating it if need be. Throws if it is unusable.
int open_run_directory();
/// Replaces a file there in one step. Throws on failure.
void replace_run_file(const std::string& name, std::string_view content);

}  // namespace usersmc::tools
