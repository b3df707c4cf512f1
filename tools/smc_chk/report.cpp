#include <fmt/core.h>

#include <cstring>

#include "tools/common/json.hpp"
#include "tools/common/rdma_view.hpp"
#include "tools/launch/printable.hpp"
#include "tools/launch/program.hpp"
#include "tools/smc_chk/checks.hpp"

namespace usersmc::tools {

int print_findings(const findings& all, bool as_json) {
    constexpr std::array grade_names{"ok", "note", "warn", "fail"};
    json list = json::array();
    for (const auto& [subject, result, detail, remedy] : all) {
        const char* grade = grade_names.at(static_cast<std::size_t>(result));
        list.push_back({{"check", subject}, {"result", grade}, {"detail", detail}, {"remedy", remedy}});
        if (as_json) continue;
        fmt::print("{:<4}  {}: {}\n", grade, printable(subject), printable(detail));
        if (!remedy.empty()) fmt::print("      Remedy: {}\n", remedy);
    }
    if (as_json) print_json(list);
    return std::ranges::count(all, finding::grade::fail, &finding::result) > 0 ? 1 : 0;
}

int check_program(const std::string& name, bool as_json) {
    const std::string path = find_program(name);
    if (path.empty()) throw std::runtime_error{fmt::format("'{}' is not on PATH", printable(name))};
    const program_facts facts = inspect_program(path);
    if (facts.obstacles.empty() && !facts.is_program) {
        throw std::runtime_error{fmt::format(
            "{}: {}", printable(facts.path),
            facts.error != 0 ? std::strerror(facts.error) : "neither an ELF program nor a script")};
    }
    json obstacles = json::array();
    const std::string shown = printable(facts.path) + (facts.path == path ? "" : " (the interpreter)");
    for (const obstacle& one : facts.obstacles) {
        obstacles.push_back({{"kind", one.name}, {"problem", one.problem}, {"remedy", one.remedy}});
        if (!as_json) fmt::print("{} {}.\n  Remedy: {}\n", shown, one.problem, one.remedy);
    }
    const std::string_view caution = facts.may_use_async_io
                                         ? "It can use io_uring or native AIO, and stays on TCP if it does. "
                                           "For MariaDB and MySQL, set innodb_use_native_aio=0."
                                         : "";
    if (as_json) {
        print_json({{"program", path},
                    {"inspected", facts.path},
                    {"ok", obstacles.empty()},
                    {"obstacles", obstacles},
                    {"caution", caution}});
    } else if (obstacles.empty()) {
        fmt::print("{} can be accelerated: {}.\n", shown,
                   facts.is_hosted ? "it is a static Go program, and will run in the library's host program"
                                   : "it will load the library");
        if (!caution.empty()) fmt::print("  {}\n", caution);
    }
    return obstacles.empty() ? 0 : 1;
}

int print_pnet_id(const std::string& interface, bool as_json) {
    const rdma_view view = rdma_view::of_this_namespace();
    const netns::interface* found = view.seen.find_interface(interface);
    if (found == nullptr)
        throw std::runtime_error{fmt::format("there is no interface '{}'", printable(interface))};
    std::string_view id;
    for (const netns::interface* layer : view.seen.stack_of(found->index)) {
        if (id.empty()) id = view.pnets.id_of_interface(layer->name);
    }
    if (as_json) {
        print_json({{"interface", interface}, {"pnet_id", id}});
    } else if (!id.empty()) {
        fmt::print("*{}\n", id);
    }
    return 0;
}

}  // namespace usersmc::tools
