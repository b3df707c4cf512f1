// Starts a program with the library preloaded. It is static, and runs before every such program.
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core/config/options.hpp"
#include "core/config/text.hpp"
#include "tools/launch/library.hpp"
#include "tools/launch/printable.hpp"
#include "tools/launch/program.hpp"

namespace usersmc::tools {
namespace {

// The last three are those of env(1).
enum exit_status { bad_usage = 2, own_failure = 125, cannot_run = 126, not_found = 127 };

constexpr std::string_view usage =
    "smc_run [-d] [-r SIZE] [-t SIZE] [-h] [-v] [--strict] [--] PROGRAM [ARGS...]";
constexpr std::string_view flag_help = R"(
Runs PROGRAM with its TCP connections on shared memory or RDMA wherever the peer does the same.

Options:
  -d, --debug         Log every step (SMC_DEBUG=1)
  -r, --rcvbuf SIZE   Receive ring size (SMC_RCVBUF)
  -t, --sndbuf SIZE   Send ring size (SMC_SNDBUF)
      --strict        Reset a connection that gets no lane (SMC_STRICT=1)
  -h, --help          Print this help
  -v, --version       Print the version

Variables:
)";

template <class... Parts>
std::string joined(const Parts&... parts) {
    std::string text;
    (text.append(parts), ...);
    return text;
}

template <class... Parts>
void say(const Parts&... parts) {
    std::fputs(joined("smc_run: ", parts..., "\n").c_str(), stderr);
}

template <class... Parts>
[[noreturn]] void fail(exit_status status, const Parts&... parts) {
    say(parts...);
    std::exit(status);
}

[[noreturn]] void print_and_exit(const std::string& text) {
    std::exit(std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0 ? 0 : own_failure);
}

std::string help() {
    std::string text = joined("Usage: ", usage, "\n", flag_help);
    for (const config::option& row : config::options()) {
        text += joined("  ", row.name, "\n      ", row.help, "\n      Values: ", row.valid_values);
        text += row.default_value.empty() ? "\n" : joined(" (default ", row.default_value, ")\n");
    }
    return text;
}

void set_size(std::string_view flag, std::string_view variable, const char* value) {
    const auto options = config::options();
    const auto& row = *std::ranges::find(options, variable, &config::option::name);
    static constinit config::settings scratch;
    const std::string_view text = config::trimmed(value);
    if (row.read(row, text, scratch)) {
        fail(bad_usage, flag, ": '", printable(value), "' is not valid; valid: ", row.valid_values);
    }
    setenv(joined(variable).c_str(), std::to_string(config::parse_size(text).value_or(0)).c_str(), 1);
}

/// Returns the program and its arguments.
char** read_flags(int count, char** arguments) {
    constexpr int strict = 256;
    static constexpr std::array<option, 7> long_flags{{{"debug", no_argument, nullptr, 'd'},
                                                       {"rcvbuf", required_argument, nullptr, 'r'},
                                                       {"sndbuf", required_argument, nullptr, 't'},
                                                       {"strict", no_argument, nullptr, strict},
                                                       {"help", no_argument, nullptr, 'h'},
                                                       {"version", no_argument, nullptr, 'v'},
                                                       {}}};
    for (int at = optind, flag = 0;
         (flag = getopt_long(count, arguments, "+:dr:t:hv", long_flags.data(), nullptr)) != -1; at = optind) {
        if (flag == 'd') setenv("SMC_DEBUG", "1", 1);
        if (flag == strict) setenv("SMC_STRICT", "1", 1);
        if (flag == 'r') set_size("-r", "SMC_RCVBUF", optarg);
        if (flag == 't') set_size("-t", "SMC_SNDBUF", optarg);
        if (flag == 'h') print_and_exit(help());
        if (flag == 'v') print_and_exit("smc_run (usersmc) " USERSMC_VERSION "\n");
        if (flag == ':') fail(bad_usage, printable(arguments[at]), " needs a size such as 65536, 64k or 1m");
        if (flag == '?') fail(bad_usage, "unknown option '", printable(arguments[at]), "'; usage: ", usage);
    }
    if (optind >= count) fail(bad_usage, "no program given; usage: ", usage);
    return arguments + optind;
}

void check_variables() {
    bool all_good = true;
    for (const auto& [about, wrong_part] : config::current_complaints()) {
        if (about == nullptr) continue;
        say(about->name, ": '", printable(wrong_part.view()), "' is not valid; valid: ", about->valid_values);
        all_good = false;
    }
    if (!all_good) std::exit(bad_usage);
    // The program's children must mean the same files after it has changed directory.
    const config::settings& settings = config::current();
    for (const auto& [name, path] : {std::pair{"SMC_LOG_FILE", &settings.log_file},
                                     {"SMC_RUNDIR", &settings.run_directory},
                                     {"SMC_CAPTURE", &settings.capture_file}}) {
        if (path->size() != 0) setenv(name, path->c_str(), 1);
    }
}

void append_to(const char* variable, std::string_view item, std::string_view separators) {
    const char* value = std::getenv(variable);
    const std::string_view present = value != nullptr ? value : "";
    for (std::string_view rest = present; !rest.empty();) {
        if (config::take_until(rest, separators) == item) return;
    }
    setenv(variable, joined(present, present.empty() ? "" : ":", item).c_str(), 1);
}

/// Returns the library's directory.
std::string preload() {
    const std::string library = find_library();
    if (library.empty())
        fail(own_failure, "cannot find ", library_name, " from ", printable(own_directory()));
    std::string directory = library.substr(0, library.rfind('/'));
    if (library.find_first_of(": ") == std::string::npos) {
        append_to("LD_PRELOAD", library, ": ");
        return directory;
    }
    // LD_PRELOAD cannot carry a space, but the search path can, and the directory holds no other library.
    if (directory.find_first_of(":;") != std::string::npos) {
        fail(own_failure, "the loader cannot use ", printable(library),
             "; move it to a path without ':' or ';'");
    }
    append_to("LD_LIBRARY_PATH", directory, ":;");
    append_to("LD_PRELOAD", library_name, ": ");
    return directory;
}

/// Returns only if the program has to run without the library.
void exec_in_host(const std::string& directory, const std::string& path, char** list) {
    hosting::start_in_host({directory, path.c_str(), list, environ},
                           [](const char* host, char* const* hosts_list, char* const* environment) {
                               return execve(host, hosts_list, environment) == 0;
                           });
}

void warn_about(const program_facts& facts) {
    // Another smc_run is static, but only passes the library on.
    if (facts.obstacles.empty() || facts.path.ends_with("/smc_run")) return;
    // Under inetd, standard error is the client's connection.
    struct stat status {};
    if (fstat(STDERR_FILENO, &status) == 0 && !S_ISSOCK(status.st_mode)) {
        for (const obstacle& one : facts.obstacles) {
            say("warning: ", printable(facts.path), " ", one.problem, "; expect plain TCP");
        }
    }
}

}  // namespace
}  // namespace usersmc::tools

int main(int count, char** arguments) {
    using namespace usersmc::tools;
    char** program = read_flags(count, arguments);
    check_variables();
    program_facts facts = inspect_program(find_program(program[0]));
    const std::string directory = preload();
    if (facts.is_hosted) {
        exec_in_host(directory, facts.path, program);
        facts.obstacles.push_back(
            {"go", "is a static Go program, and the host program for it cannot be started", ""});
    }
    warn_about(facts);
    execvp(program[0], program);
    const int error = errno;
    fail(error == ENOENT ? not_found : cannot_run, "'", printable(program[0]), "': ", std::strerror(error));
}
