#include "tools/common/snapshot.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <list>
#include <set>

#include "base/random.hpp"
#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/diag/sweep.hpp"
#include "tools/common/process_ids.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools {
namespace {

namespace fs = std::filesystem;
namespace run_directory = config::run_directory;

constexpr duration lock_patience = 200ms;

void sweep_own_directory() {
    if (access(own_run_directory().c_str(), W_OK) == 0) diag::sweep(lock_patience);
}

void keep_only(const scope& where, process_status& process) {
    const auto elsewhere = [&](const auto& record) { return !where.contains(record.net); };
    std::erase_if(process.connections, elsewhere);
    std::erase_if(process.listeners, elsewhere);
    std::erase_if(process.groups, elsewhere);
    std::erase_if(process.links, elsewhere);
    std::erase_if(process.counts, elsewhere);
    std::erase_if(process.fallbacks, elsewhere);
}

}  // namespace

fs::path own_run_directory() {
    return fs::path{run_directory::path().view()} / run_directory::inner_name;
}

std::vector<fs::path> entries_of(const fs::path& directory, std::string_view prefix, std::error_code& error) {
    std::vector<fs::path> found;
    for (fs::directory_iterator entry{directory, error}; entry != fs::directory_iterator{};
         entry.increment(error)) {
        if (entry->path().filename().native().starts_with(prefix)) found.push_back(entry->path());
    }
    return found;
}

std::set<fs::path> run_directories() {
    std::set<fs::path> all{own_run_directory()};
    if (geteuid() != 0 || config::current().run_directory.size() != 0) return all;
    const fs::path pattern{run_directory::default_prefix};
    std::error_code ignored;
    for (const fs::path& outer : entries_of(pattern.parent_path(), pattern.filename().native(), ignored)) {
        const fs::path inner = outer / run_directory::inner_name;
        if (!fs::is_symlink(outer, ignored) && !fs::is_symlink(inner, ignored)) all.insert(inner);
    }
    return all;
}

void for_each_run_file(std::string_view prefix, const std::function<void(const std::string&, int)>& visit) {
    for (const fs::path& directory : run_directories()) {
        std::error_code error;
        for (const fs::path& path : entries_of(directory, prefix, error)) {
            const config::brief_file file{AT_FDCWD, path.c_str(), O_RDONLY | O_NOFOLLOW};
            if (file) visit(path.filename(), file.get());
        }
        if (error && error != std::errc::no_such_file_or_directory && directory == own_run_directory()) {
            throw std::runtime_error{fmt::format("cannot read the run directory {}: {}",
                                                 printable(directory.native()), error.message())};
        }
    }
}

void warn_unreadable(const std::string& name, std::string_view why) {
    static std::set<std::string> named;
    if (!named.insert(name).second) return;
    fmt::print(stderr, "{}: cannot read {}: {}\n", program_invocation_short_name, printable(name), why);
}

void with_counts_at_rest(const std::function<void()>& read) {
    sweep_own_directory();
    std::list<diag::counting_lock> locks;
    for (const fs::path& directory : run_directories())
        locks.emplace_back(AT_FDCWD, directory.c_str(), diag::counting_lock::purpose::read, lock_patience);
    read();
}

std::vector<process_status> read_processes(const scope& where, include_dead dead) {
    if (dead == include_dead::no) sweep_own_directory();
    std::vector<process_status> processes;
    process_ids ids;
    for_each_run_file(diag::status_prefix, [&](const std::string& name, int fd) {
        const bool is_alive = diag::is_in_use(fd);
        if (!is_alive && dead == include_dead::no) return;
        try {
            processes.push_back(parse_status(copy_status(fd)));
            processes.back().is_alive = is_alive;
            processes.back().pid = ids.of(name, processes.back().pid);
            keep_only(where, processes.back());
        } catch (const unreadable_status& error) {
            if (is_alive) warn_unreadable(name, error.what());
        }
    });
    std::ranges::sort(processes, {}, &process_status::pid);
    return processes;
}

int open_run_directory() {
    const int directory = run_directory::fd();
    if (directory >= 0) return directory;
    throw std::runtime_error{"cannot use the run directory " + printable(run_directory::problem().view())};
}

void replace_run_file(const std::string& name, std::string_view content) {
    const int directory = open_run_directory();
    const std::string draft = fmt::format("draft.{:x}", random_word());
    const config::brief_file file{directory, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR};
    diag::share_for_reading(file.get());
    long result = file ? sys::call(SYS_write, file.get(), content.data(), content.size()) : file.get();
    if (result >= 0 && static_cast<std::size_t>(result) != content.size()) result = -ENOSPC;
    if (result >= 0) result = sys::call(SYS_renameat2, directory, draft.c_str(), directory, name.c_str(), 0);
    if (result == 0) return;
    unlinkat(directory, draft.c_str(), 0);
    throw std::runtime_error{fmt::format(
        "cannot write {}: {}", printable((own_run_directory() / name).native()), config::error_text(result))};
}

}  // namespace usersmc::tools
