#include <unistd.h>

#include "tools/common/command_line.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/smcss/listing.hpp"

int main(int count, char** arguments) {
    using namespace usersmc::tools;
    constexpr unsigned one_hour_ms = 3'600'000;
    smcss_options options;
    bool all_namespaces = false;
    bool watching = false;
    std::optional<std::string> interval;
    std::optional<std::string> rounds;

    command_line cli{"smcss",
                     "Lists the TCP connections of programs under smc_run, and how their bytes travel."};
    cli.flag("-a,--all", options.all, "Also show listening and connecting sockets");
    cli.flag("-l,--listening", options.listening, "Show only listening sockets");
    cli.flag("-d,--debug", options.debug, "Add ring sizes and cursors");
    cli.flag("-R,--smcr", options.smcr, "Show only SMC-R connections, with their links");
    cli.flag("-D,--smcd", options.smcd, "Show only SMC-D connections, with their link groups");
    cli.flag("-W,--wide", options.wide, "Do not cut addresses short");
    cli.flag("--window", options.window, "Add each direction's window, and what keeps it from growing");
    cli.flag("--explain", options.explain, "End with each reason's remedy, as is done on a terminal");
    cli.flag("--all-namespaces", all_namespaces, "Show every network namespace");
    cli.flag("--json", options.json, "Print JSON");
    cli.flag("--watch", watching, "Keep showing the busiest connections and their rates");
    cli.option("--interval", "MS", interval, "Milliseconds between the frames of --watch (1000)");
    cli.option("--count", "N", rounds, "End --watch after N frames");

    return cli.run({arguments + 1, arguments + count}, [&] {
        if (options.smcr && options.smcd) throw usage_error{"-R and -D exclude each other"};
        if (options.listening && (options.all || options.debug || options.smcr || options.smcd || watching)) {
            throw usage_error{"-l excludes -a, -d, -R, -D and --watch"};
        }
        if (watching && (options.all || options.debug)) throw usage_error{"--watch excludes -a and -d"};
        if (!watching && (interval || rounds)) throw usage_error{"--interval and --count need --watch"};
        options.explain = options.explain || isatty(STDOUT_FILENO) != 0;
        const scope where{all_namespaces};
        if (watching) {
            watch(where, options, number_between("--interval", interval.value_or("1000"), 10, one_hour_ms),
                  rounds ? number_between("--count", *rounds, 1, UINT32_MAX) : 0);
            return 0;
        }
        const auto processes = read_processes(where);
        const auto entries = select_sockets(processes, where, options);
        if (options.json) {
            print_as_json(entries, where);
        } else {
            print_text(entries, where, options);
        }
        return 0;
    });
}
