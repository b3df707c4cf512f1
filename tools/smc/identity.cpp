// info, ueid and seid: what this end tells its peers about itself.
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/utsname.h>

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/config/text.hpp"
#include "core/config/ueid.hpp"
#include "tools/common/json.hpp"
#include "tools/common/rdma_view.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/launch/printable.hpp"
#include "tools/smc/request.hpp"

namespace usersmc::tools {
namespace {

using config::ueid_list;

word_list stored_ueids() {
    const ueid_list list = ueid_list::load();
    word_list ids;
    for (const auto& id : list.ids()) ids.emplace_back(id.view());
    return ids;
}

std::string take_ueid(word_reader& words) {
    const std::string typed = words.take_value("an EID");
    std::string id{config::trimmed(typed)};
    std::ranges::transform(id, id.begin(), config::to_upper);
    if (ueid_list::is_valid(id)) return id;
    throw usage_error{
        fmt::format("'{}' is not a valid EID; valid: up to 32 letters, digits, dots and dashes, "
                    "starting with a letter or digit, with no two dots together",
                    printable(typed))};
}

void change_ueids(std::string_view command, const std::string& id) {
    // Keeps two commands from losing each other's change. The library only reads the list.
    const config::brief_file directory{open_run_directory(), ".", O_RDONLY | O_DIRECTORY};
    flock(directory.get(), LOCK_EX);
    word_list ids = command == "flush" ? word_list{} : stored_ueids();
    const bool was_there = std::erase(ids, id) != 0;
    if (command == "del" && !was_there) throw std::runtime_error{id + " is not in the list"};
    if (command == "add") {
        if (was_there) throw std::runtime_error{id + " is already in the list"};
        if (ids.size() == ueid_list::capacity) throw std::runtime_error{"the list is full; it holds 4 EIDs"};
        ids.push_back(id);
    }
    replace_run_file(ueid_list::file_name, fmt::format("{}\n", fmt::join(ids, "\n")));
}

}  // namespace

void run_ueid(request& asked) {
    const auto command = asked.words.take_one_of({"show", "add", "del", "flush"});
    const std::string id = command == "add" || command == "del" ? take_ueid(asked.words) : "";
    asked.words.expect_end();
    open_run_directory();
    if (command != "show") change_ueids(command, id);
    if (asked.json) return print_json(stored_ueids());
    if (command != "show") return;
    for (const std::string& one : stored_ueids()) fmt::print("{}\n", one);
}

void run_seid(request& asked) {
    const auto command = asked.words.take_one_of({"show", "enable", "disable"});
    asked.words.expect_end();
    if (command == "enable") {
        throw std::runtime_error{"usersmc has no system EID: the run directory decides who may share memory"};
    }
    if (asked.json) return print_json({{"seid", nullptr}, {"enabled", false}});
    if (command == "show") fmt::print("n/a\n");
}

void run_info(request& asked) {
    asked.words.take_one_of({"show"});
    asked.words.expect_end();
    utsname system{};
    uname(&system);
    const std::string directory = config::run_directory::path().c_str();
    const rdma_view view = rdma_view::of_this_namespace();
    word_list roce;
    for (const bool v2 : {false, true}) {
        const bool found = std::ranges::any_of(view.seen.ports, [&](const netns::rdma_port& port) {
            return port.kind == netns::transport::roce &&
                   std::ranges::count(port.gids, v2, &netns::gid_entry::is_roce_v2) > 0;
        });
        if (found) roce.emplace_back(v2 ? "v2" : "v1");
    }
    if (asked.json) {
        return print_json({{"release", USERSMC_VERSION},
                           {"smc_version", "2.1"},
                           {"hostname", system.nodename},
                           {"roce", roce},
                           {"rdma_exclusive", view.seen.exclusive},
                           {"net", asked.where.own()},
                           {"run_directory", directory}});
    }
    fmt::print(R"(Kernel Capabilities
SMC Version:      2.1
SMC Hostname:     {}
SMC-D Features:   v2
SMC-R Features:   v1 v2

Hardware Capabilities
SEID:             n/a
ISM:              shm
RoCE:             {}

usersmc
Release:          {}
Run Directory:    {}
Net:              {}
)",
               printable(system.nodename), roce.empty() ? "n/a" : fmt::format("{}", fmt::join(roce, " ")),
               USERSMC_VERSION, printable(directory), asked.where.own());
}

}  // namespace usersmc::tools
