#include <fmt/core.h>

#include "core/config/text.hpp"
#include "tools/common/command_line.hpp"
#include "tools/common/json.hpp"
#include "tools/smc_pnet/table_files.hpp"

namespace usersmc::tools {
namespace {

using netns::pnet_entry;

struct request {
    bool add = false;
    bool remove = false;
    bool show = false;
    bool flush = false;
    bool as_json = false;
    bool all_namespaces = false;
    std::optional<std::string> interface;
    std::optional<std::string> device;
    std::optional<std::string> port;
    std::optional<std::string> import_from;
    std::optional<std::string> export_to;
    word_list ids;
};

void require(bool condition, const std::string& message) {
    if (!condition) throw usage_error{message};
}

void check(const request& asked) {
    const bool uses_id = asked.add || asked.remove;
    const bool whole_table = asked.flush || asked.import_from || asked.export_to;
    const std::array actions{asked.add,
                             asked.remove,
                             asked.show,
                             asked.flush,
                             asked.import_from.has_value(),
                             asked.export_to.has_value()};
    require(std::count(actions.begin(), actions.end(), true) <= 1,
            "give only one of --add, --delete, --show, --flush, --import and --export");
    require(asked.ids.size() <= 1,
            "give only one PNET id; it takes 1 to 16 letters or digits, with no space");
    require(!uses_id || !asked.ids.empty(), "--add and --delete need a PNET id");
    require(!whole_table || asked.ids.empty(), "--flush, --import and --export take no PNET id");
    require(!asked.add || asked.interface || asked.device, "--add needs --interface, --ibdevice or both");
    require(asked.add || !(asked.interface || asked.device), "--interface and --ibdevice need --add");
    require(asked.device || !asked.port, "--ibport needs --ibdevice");
    require(!asked.all_namespaces || !(uses_id || whole_table), "--all-namespaces goes only with --show");
}

json to_json(const pnet_entry& entry, net_cookie net) {
    const bool is_port = !entry.device.empty();
    return {{"pnet_id", entry.id},
            {"interface", is_port ? json{} : json(entry.interface)},
            {"device", is_port ? json(entry.device) : json{}},
            {"port", is_port ? json(entry.port) : json{}},
            {"net", net}};
}

void show(const request& asked, const scope& where, const std::string& id) {
    json objects = json::array();
    for (const auto& [net, table] : stored_tables(where)) {
        for (const pnet_entry& entry : table.entries()) {
            if (!id.empty() && entry.id != id) continue;
            objects.push_back(to_json(entry, net));
            where.add_fields(objects.back(), net);
            if (asked.as_json) continue;
            const std::string name = where.name_of(net);
            const std::string place =
                fmt::format(" {} {}", net, name.empty() ? "n/a" : config::escaped(name));
            fmt::print("{}{}\n", config::to_row(entry), where.is_all() ? place : "");
        }
    }
    if (asked.as_json) print_json(objects);
    if (!id.empty() && objects.empty()) throw std::runtime_error{"there is no PNET id " + id};
}

pnet_table with_entries(pnet_table table, const request& asked, const std::string& id) {
    std::vector<pnet_entry> entries;
    if (asked.interface)
        entries.push_back({.id = id, .interface = std::string{config::trimmed(*asked.interface)}});
    if (asked.device) {
        const auto port =
            static_cast<std::uint8_t>(number_between("--ibport", asked.port.value_or("1"), 1, 2));
        entries.push_back({.id = id, .device = std::string{config::trimmed(*asked.device)}, .port = port});
    }
    for (const pnet_entry& entry : entries) {
        require(!entry.interface.empty() || !entry.device.empty(), "--interface and --ibdevice need a name");
        pnet_table alone;
        const std::string malformed = config::add_pnet_entry(alone, entry);
        require(malformed.empty(), malformed);
        if (const std::string clash = config::add_pnet_entry(table, entry); !clash.empty())
            throw std::runtime_error{clash};
    }
    return table;
}

int run(const request& asked) {
    check(asked);
    const std::string id = asked.ids.empty() ? "" : config::canonical_pnet_id(asked.ids.front());
    if (!asked.ids.empty() && id.empty()) throw usage_error{config::pnet_id_problem(asked.ids.front())};
    const scope where{asked.all_namespaces};
    const net_cookie net = where.own();
    if (asked.add) {
        replace_table(net, [&] { return with_entries(stored_table(net), asked, id); });
    } else if (asked.remove) {
        replace_table(net, [&] {
            pnet_table table = stored_table(net);
            if (!table.remove(id)) throw std::runtime_error{"there is no PNET id " + id};
            return table;
        });
    } else if (asked.flush || asked.import_from) {
        const pnet_table table = asked.flush ? pnet_table{} : import_table(*asked.import_from);
        replace_table(net, [&] { return table; });
    } else if (asked.export_to) {
        export_table(stored_table(net), *asked.export_to);
    } else {
        show(asked, where, id);
    }
    return 0;
}

}  // namespace
}  // namespace usersmc::tools

int main(int count, char** arguments) {
    using namespace usersmc::tools;
    request asked;
    command_line cli{"smc_pnet",
                     "Says which interfaces and RDMA ports of this namespace share a physical network."};
    cli.flag("-a,--add", asked.add, "Give PNETID to an interface, an RDMA port or both");
    cli.flag("-d,--delete", asked.remove, "Remove every entry of PNETID");
    cli.flag("-s,--show", asked.show, "List the entries, or those of PNETID (the default)");
    cli.flag("-f,--flush", asked.flush, "Remove all entries");
    cli.option("-I,--interface", "NAME", asked.interface, "The network interface to add");
    cli.option("-D,--ibdevice", "NAME", asked.device, "The RDMA device to add");
    cli.option("-P,--ibport", "PORT", asked.port, "Its port: 1 (the default) or 2");
    cli.option("--import", "FILE", asked.import_from, "Replace the table with a file's; - is standard input");
    cli.option("--export", "FILE", asked.export_to, "Write the table to a file; - is standard output");
    cli.flag("--all-namespaces", asked.all_namespaces, "List every network namespace's table");
    cli.flag("--json", asked.as_json, "Print JSON");
    cli.words("PNETID", asked.ids, "1 to 16 letters or digits");
    return cli.run({arguments + 1, arguments + count}, [&] { return run(asked); });
}
