#include "tools/common/command_line.hpp"
#include "tools/common/json.hpp"
#include "tools/option/programs.hpp"

namespace {

using namespace usersmc;
using namespace usersmc::option;

struct request {
    tools::word_list command;
    std::optional<std::string> group;
    bool json = false;
    bool debug = false;
};

void print(const request& asked, const cgroup& group, presence state) {
    constexpr std::array<const char*, 4> words{"off", "on", "inherited", "partial"};
    constexpr std::array<const char*, 4> sentences{"off for ", "on for ", "on, through a cgroup above, for ",
                                                   "half set up (run smc_option on) for "};
    const auto index = static_cast<std::size_t>(state);
    if (asked.json) {
        tools::print_json({{"state", words.at(index)}, {"cgroup", group.path().string()}});
    } else {
        std::printf("The SMC TCP option is %s%s\n", sentences.at(index), group.path().c_str());
    }
}

int run(const request& asked) {
    const std::string command = asked.command.size() == 1 ? asked.command[0] : "";
    const bool changes = command == "on" || command == "off";
    if (!changes && command != "status") throw tools::usage_error{"give one command: on, off or status"};
    // An unset variable in a script must not stand for the whole host.
    if (asked.group && asked.group->empty()) throw tools::usage_error{"--cgroup needs a path"};
    const cgroup group{asked.group.value_or("")};
    if (changes) group.take_turn();
    const presence before = presence_in(group);
    if (changes && (command == "off" || before != presence::on)) {
        detach(group);
        if (command == "on") attach(group, asked.debug);
    }
    print(asked, group, presence_in(group));
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    request asked;
    tools::command_line line{"smc_option", "Lets programs under smc_run find SMC peers on other hosts."};
    line.words("COMMAND", asked.command, "on, off or status");
    line.option("-c,--cgroup", "PATH", asked.group,
                "One cgroup and those below it, instead of the whole host");
    line.flag("--json", asked.json, "Print the state as JSON");
    line.flag("-d,--debug", asked.debug, "Show libbpf's and the verifier's messages");
    return line.run({argv + 1, argv + argc}, [&] { return run(asked); });
}
