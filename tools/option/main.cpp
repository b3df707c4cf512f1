#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/option/programs.hpp"

namespace {

using namespace usersmc::option;

struct request {
    std::string command;
    std::string group;
    bool json = false;
    bool debug = false;
};

void print(const request& asked, const cgroup& group, presence state) {
    constexpr std::array<std::string_view, 4> words{"off", "on", "inherited", "partial"};
    constexpr std::array<std::string_view, 4> sentences{
        "off for ", "on for ", "on, through a cgroup above, for ", "half set up (run smc_option on) for "};
    const auto index = static_cast<std::size_t>(state);
    if (asked.json) {
        const nlohmann::json report{{"state", words.at(index)}, {"cgroup", group.path().string()}};
        std::cout << report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
    } else {
        std::cout << "The SMC TCP option is " << sentences.at(index) << group.path().string() << '\n';
    }
}

void run(const request& asked) {
    const cgroup group{asked.group};
    const bool changes = asked.command != "status";
    if (changes) group.take_turn();
    const presence before = presence_in(group);
    if (changes && (asked.command == "off" || before != presence::on)) {
        detach(group);
        if (asked.command == "on") attach(group, asked.debug);
    }
    print(asked, group, presence_in(group));
}

}  // namespace

int main(int argc, char** argv) {
    request asked;
    CLI::App app{"Lets programs under smc_run find SMC peers on other hosts, with TCP option 254.",
                 "smc_option"};
    app.add_option("command", asked.command, "What to do")
        ->required()
        ->check(CLI::IsMember({"on", "off", "status"}));
    app.add_option("-c,--cgroup", asked.group, "One cgroup and those below it, instead of the whole host")
        ->type_name("PATH");
    app.add_flag("--json", asked.json, "Print the state as JSON");
    app.add_flag("-d,--debug", asked.debug, "Show libbpf's and the verifier's messages");
    app.set_version_flag("-v,--version", "smc_option (usersmc) " USERSMC_VERSION);
    try {
        app.parse(argc, argv);
        run(asked);
    } catch (const CLI::Success& done) {
        return app.exit(done);
    } catch (const CLI::ParseError& error) {
        std::cerr << "smc_option: " << error.what() << "; use on, off or status, or see --help\n";
        return 2;
    } catch (const std::exception& error) {
        std::cerr << "smc_option: " << error.what() << '\n';
        return 1;
    }
    return 0;
}
