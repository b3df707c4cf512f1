// Gathers what the other commands say into one text for a bug report.
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/config/options.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/json.hpp"
#include "tools/common/status_reader.hpp"
#include "tools/launch/library.hpp"
#include "tools/launch/printable.hpp"

namespace usersmc::tools {
namespace {

namespace fs = std::filesystem;

struct outcome {
    /// Standard output and error together.
    std::string text;
    bool succeeded = false;
};

/// usersmc's own commands are taken from beside this one.
outcome output_of(word_list command) {
    if (command.front().starts_with("smc")) command.front() = own_directory() + '/' + command.front();
    std::vector<char*> arguments;
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    const int output = memfd_create("smc_dbg", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_adddup2(&actions, output, fd);
    pid_t child = 0;
    int status = -1;
    const int error = posix_spawnp(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
    if (error == 0) waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    outcome result{
        error == 0 ? read_file(output, SIZE_MAX) : fmt::format("cannot run it: {}\n", std::strerror(error)),
        status == 0};
    close(output);
    return result;
}

/// Only ours: others may hold secrets.
std::string variables() {
    std::string text;
    for (const config::option& row : config::options()) {
        const char* value = std::getenv(std::string{row.name}.c_str());
        if (value != nullptr) text += fmt::format("{}={}\n", row.name, printable(value));
    }
    return text;
}

/// Each section's text, by the command that gave it.
json gather(bool all_namespaces) {
    json sections;
    const auto add = [&](const word_list& command) {
        sections[fmt::format("{}", fmt::join(command, " "))] = output_of(command).text;
    };
    add({"smc_run", "--version"});
    add({"uname", "-srvm"});
    add({"getconf", "GNU_LIBC_VERSION"});
    sections["variables"] = variables();
    for (const word_list& command : {word_list{"smc_chk"}, {"smcr", "info"}, {"smcr", "ueid"}}) add(command);
    for (word_list command : {word_list{"smcss", "-a", "-d", "-W", "--explain"},
                              {"smcss", "-R", "-W"},
                              {"smcss", "-D", "-W"},
                              {"smc_pnet"},
                              {"smcr", "-d", "device"},
                              {"smcr", "-dd", "linkgroup", "link-show"},
                              {"smcr", "-d", "linkgroup"},
                              {"smcd", "-d", "linkgroup"},
                              {"smcr", "-ad", "stats"},
                              {"smcd", "-ad", "stats"}}) {
        if (all_namespaces) command.emplace_back("--all-namespaces");
        add(command);
    }
    add({"ip", "-brief", "address"});
    return sections;
}

std::string as_text(const json& sections) {
    std::string text;
    for (const auto& section : sections.items()) {
        text += fmt::format("== {}\n{}\n", section.key(), section.value().get<std::string>());
    }
    return text;
}

/// Returns the archive's name.
std::string archive(const std::string& report) {
    std::string directory = fs::temp_directory_path() / "smc_dbg-XXXXXX";
    if (mkdtemp(directory.data()) == nullptr)
        throw std::system_error{errno, std::generic_category(), "mkdtemp"};
    const bool written = (std::ofstream{directory + "/smc_dbg.txt"} << report << std::flush).good();
    std::string name = fs::path{directory}.filename().native() + ".tgz";
    const outcome packed =
        written ? output_of({"tar", "-czf", name, "-C", directory, "smc_dbg.txt"}) : outcome{};
    fs::remove_all(directory);
    if (!packed.succeeded)
        throw std::runtime_error{fmt::format("cannot write {}: {}", name, printable(packed.text))};
    return name;
}

}  // namespace
}  // namespace usersmc::tools

int main(int count, char** arguments) {
    using namespace usersmc::tools;
    bool tarball = false;
    bool all_namespaces = false;
    bool as_json = false;
    command_line cli{"smc_dbg", "Gathers versions, checks, connections, links and totals for a bug report."};
    cli.flag("-t,--tgz", tarball, "Write an archive in the current directory, and print its name");
    cli.flag("--all-namespaces", all_namespaces, "Cover every network namespace");
    cli.flag("--json", as_json, "Print JSON: each section's text by its name");
    return cli.run({arguments + 1, arguments + count}, [&] {
        if (tarball && as_json) throw usage_error{"--tgz and --json exclude each other"};
        const json sections = gather(all_namespaces);
        if (as_json) {
            print_json(sections);
        } else {
            fmt::print("{}", tarball ? archive(as_text(sections)) + '\n' : as_text(sections));
        }
        return 0;
    });
}
