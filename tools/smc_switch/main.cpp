#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <thread>

#include "base/clock.hpp"
#include "core/config/text.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/json.hpp"
#include "tools/common/table.hpp"
#include "tools/smc_switch/markers.hpp"
#include "tools/smc_switch/processes.hpp"

namespace usersmc::tools {
namespace {

using process_list = std::vector<switched_process>;

constexpr duration patience = 2s;

const char* setting_name(bool is_off) {
    return is_off ? "never" : "auto";
}

const char* state_of(const switched_process& one) {
    return one.is_refused ? "refused" : one.is_stopped ? "stopped" : one.is_behind ? "pending" : "done";
}

bool is_awaited(const switched_process& one) {
    return one.is_behind && !one.is_stopped && !one.is_refused;
}

process_list switch_to(bool off, const scope& where, std::optional<unsigned> pid) {
    // The marker first, so that a process that starts meanwhile finds either it or us.
    if (!pid) off ? markers::place(where.own()) : markers::remove(where.own());
    process_list processes = visit_processes(where, pid, off);
    call_control_threads();
    for (const instant limit = clock_now() + patience;
         std::ranges::any_of(processes, is_awaited) && clock_now() < limit;) {
        std::this_thread::sleep_for(10ms);
        processes = visit_processes(where, pid, off);
    }
    return processes;
}

void print_as_json(const process_list& processes, const scope& where) {
    json list = json::array();
    for (const switched_process& one : processes) {
        list.push_back({{"pid", one.pid},
                        {"process", one.name},
                        {"switch", setting_name(one.is_off)},
                        {"state", state_of(one)},
                        {"on_lanes", one.on_lanes},
                        {"kernel_peers", one.kernel_peers}});
    }
    print_json(
        {{"net", where.own()}, {"switch", setting_name(markers::hold(where.own()))}, {"processes", list}});
}

void print_as_text(const process_list& processes, const scope& where) {
    using enum column::sizing;
    fmt::print("Processes that start later: {}\n", setting_name(markers::hold(where.own())));
    if (processes.empty()) return;
    table listing;
    listing.add_columns(
        {{"Process", 0, fit}, {"Switch", 0, fit}, {"State", 0, fit}, {"On-lanes", 0, fit_right}});
    for (const switched_process& one : processes) {
        listing.add_row({fmt::format("{}/{}", cell(one.name), one.pid), setting_name(one.is_off),
                         state_of(one), std::to_string(one.on_lanes)});
    }
    listing.print();
}

/// Returns whether the process has done, or will do, what was asked.
bool remark_on(const switched_process& one) {
    const auto say = [&](std::string_view text) {
        fmt::print(stderr, "smc_switch: {}/{} {}\n", cell(one.name), one.pid, text);
    };
    if (one.is_refused)
        say("belongs to another user, and is left as it was");
    else if (one.is_stopped)
        say("is stopped, and obeys when it resumes");
    else if (one.is_behind)
        say("has not answered within 2 s");
    if (one.is_off && one.kernel_peers > 0)
        say(fmt::format("has {} connections with a kernel peer, which cannot leave their lanes",
                        one.kernel_peers));
    return !one.is_refused && !is_awaited(one);
}

int run(const word_list& words, const std::optional<std::string>& pid_text, bool as_json) {
    const auto is = [&](std::string_view command) {
        return words.size() == 1 && config::same_word(config::trimmed(words.front()), command);
    };
    if (!is("never") && !is("auto") && !is("status")) throw usage_error{"give one of never, auto and status"};
    const auto pid = pid_text ? std::optional{number_between("--pid", *pid_text, 1, INT_MAX)} : std::nullopt;
    const scope where{false};
    const process_list processes =
        is("status") ? visit_processes(where, pid, std::nullopt) : switch_to(is("never"), where, pid);
    if (pid && processes.empty())
        throw std::runtime_error{
            fmt::format("process {} has had no TCP socket under smc_run in this namespace", *pid)};
    as_json ? print_as_json(processes, where) : print_as_text(processes, where);
    if (is("status")) return 0;
    return std::ranges::count_if(processes, remark_on) == std::ssize(processes) ? 0 : 1;
}

}  // namespace
}  // namespace usersmc::tools

int main(int count, char** arguments) {
    using namespace usersmc::tools;
    word_list words;
    std::optional<std::string> pid;
    bool as_json = false;
    command_line cli{"smc_switch",
                     "Takes the running programs of this namespace off their lanes, or lets them back."};
    cli.option("--pid", "PID", pid, "Only this process, and none that starts later");
    cli.flag("--json", as_json, "Print JSON");
    cli.words("COMMAND", words, "never, auto or status");
    return cli.run({arguments + 1, arguments + count}, [&] { return run(words, pid, as_json); });
}
