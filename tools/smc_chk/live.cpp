// The live test runs under smc_run like any program, and learns the outcome from its own log.
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/clock.hpp"
#include "core/config/text.hpp"
#include "tools/common/json.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/launch/library.hpp"
#include "tools/launch/printable.hpp"
#include "tools/smc_chk/checks.hpp"
#include "tools/smc_chk/sockets.hpp"

namespace usersmc::tools {
namespace {

constexpr const char* log_variable = "USERSMC_CHECK_LOG";
constexpr duration time_limit = 8s;
constexpr int round_ms = 5;
/// After this a silent server is taken not to be smc_chk's.
constexpr duration greeting_wait = 2s;

[[noreturn]] void restart_under_smc_run(const live_test& test, char** arguments) {
    const int log = memfd_create("smc_chk log", 0);
    setenv(log_variable, std::to_string(log).c_str(), 1);
    if (test.host) {
        setenv("SMC_LOG_FILE", fmt::format("/proc/self/fd/{}", log).c_str(), 1);
        setenv("SMC_LOG_FORMAT", "json", 1);
        setenv("SMC_LOG", "info", 1);
        unsetenv("SMC_STRICT");
    }
    if (test.debug) setenv("SMC_DEBUG", "1", 1);
    std::string launcher = own_directory() + "/smc_run";
    std::string self = own_directory() + "/smc_chk";
    std::vector<char*> command{launcher.data(), self.data()};
    while (*++arguments != nullptr) command.push_back(*arguments);
    command.push_back(nullptr);
    execv(launcher.c_str(), command.data());
    throw std::system_error{errno, std::generic_category(), "cannot run " + printable(launcher)};
}

/// The last line of our own with one of `events`, or null.
json last_event(int log, std::initializer_list<std::string_view> events) {
    const std::string text = read_file(log, SIZE_MAX);
    json found;
    for (std::string_view rest = text; !rest.empty();) {
        const json line = json::parse(config::take_until(rest, "\n"), nullptr, false);
        if (line.is_object() && line.value("pid", 0) == getpid() &&
            std::ranges::count(events, line.value("event", "")) > 0) {
            found = line;
        }
    }
    return found;
}

/// A server that is not ours gets no bytes, so no lane opens, but its agreement shows in our status record.
json agreement() {
    for (const process_status& process : read_processes(scope{false})) {
        for (const auto& connection : process.connections) {
            if (process.pid != static_cast<std::uint32_t>(getpid()) || connection.link_group == 0) continue;
            return {{"mode", diag::name_in(diag::mode_names, connection.fabric)}};
        }
    }
    return {};
}

/// Keeps the connection busy until it is decided. Null if it ends or the time runs out first.
json await_decision(int fd, int log) {
    std::string heard;
    for (const instant start = clock_now(); clock_now() < start + time_limit;) {
        if (json line = last_event(log, {"switch", "fallback"}); !line.is_null()) return line;
        pollfd entry{.fd = fd, .events = POLLIN};
        const bool is_readable = poll(&entry, 1, round_ms) > 0;
        std::array<char, 256> buffer{};
        const ssize_t count = is_readable ? recv(fd, buffer.data(), buffer.size(), 0) : 0;
        if (count > 0 && heard.size() < greeting.size())
            heard.append(buffer.data(), static_cast<std::size_t>(count));
        if (heard.starts_with(greeting)) {
            if (count > 0) send(fd, "?", 1, MSG_NOSIGNAL);
        } else if (!heard.empty() || (is_readable && count <= 0) || clock_now() > start + greeting_wait) {
            if (json agreed = agreement(); !agreed.is_null()) return agreed;
        }
        if (is_readable && count <= 0) break;
    }
    return {};
}

void print_outcome(const json& outcome) {
    const std::string mode = outcome.value("mode", "");
    if (mode != "TCP") return fmt::print("  Success, using SMC-{}\n", mode.back());
    fmt::print("  Failed (TCP fallback), reasons:\n");
    for (const char* key : {"reason", "peer_reason"}) {
        if (!outcome.contains(key)) continue;
        fmt::print("    {}:\n", key == std::string_view{"reason"} ? "Client" : "Server");
        const auto code = config::parse_number<std::uint32_t>(outcome.value(key, "0x").substr(2), 16);
        print_reason(diag::reason{code.value_or(0)}, "      ");
    }
    if (const std::string detail = outcome.value("detail", ""); !detail.empty()) {
        fmt::print("    Detail: {}\n", printable(detail));
    }
}

int run_client(const live_test& test, int log) {
    const std::string host{config::trimmed(test.host.value())};
    const int fd = connect_to(host, test.port, test.ipv6);
    json outcome = await_decision(fd, log);
    close(fd);
    if (outcome.is_null()) outcome = last_event(log, {"close"});
    if (test.debug) fmt::print(stderr, "{}", read_file(log, SIZE_MAX));
    if (outcome.is_null())
        throw std::runtime_error{"the library logged nothing; run smc_chk with no arguments"};
    const bool success = outcome.value("mode", "TCP") != "TCP";
    if (test.json) {
        for (const char* key : {"event", "time"}) outcome.erase(key);
        outcome["success"] = success;
        if (const auto why = parse_reason(outcome.value("reason", "")))
            outcome["remedy"] = diag::info_of(*why)->remedy;
        print_json(outcome);
    } else {
        fmt::print("Test with target IP {} and port {}\n  Live test (SMC-D and SMC-R)\n", printable(host),
                   test.port);
        print_outcome(outcome);
    }
    return success ? 0 : 1;
}

/// The child ends with this process.
void serve_in_child(int listener) {
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) throw std::system_error{errno, std::generic_category(), "cannot start the server"};
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
        serve(listener);
    }
    close(listener);
}

}  // namespace

int run_live_test(const live_test& test, char** arguments) {
    const char* log = std::getenv(log_variable);
    if (log == nullptr) restart_under_smc_run(test, arguments);
    if (test.serve) {
        const int listener = listen_on(test.port, test.ipv6);
        fmt::print(test.json ? stderr : stdout, "Server started on port {}\n", test.port);
        std::fflush(stdout);
        if (!test.host) serve(listener);
        serve_in_child(listener);
    }
    return run_client(test, config::parse_number<int>(log).value_or(-1));
}

}  // namespace usersmc::tools
