#include <fmt/core.h>

#include "tools/common/json.hpp"
#include "tools/common/rdma_view.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/smc/request.hpp"

namespace usersmc::tools {
namespace {

using enum column::sizing;

struct port_entry {
    net_cookie net;
    netns::rdma_port port;
    std::string interface;
    std::string pnet_id;
    std::size_t links = 0;
    /// Some link group would have no link without this device.
    bool critical = false;

    [[nodiscard]] std::string state() const { return port.active ? "ACTIVE" : "INACTIVE"; }
};

void count_links(port_entry& entry, const process_status& process) {
    for (const diag::link_status& link : process.links) {
        if (link.net != entry.net || link.ib_device.view() != entry.port.device ||
            link.port != entry.port.number) {
            continue;
        }
        ++entry.links;
        entry.critical |= std::ranges::none_of(process.links, [&](const diag::link_status& other) {
            return other.link_group == link.link_group && other.state == diag::link_state::active &&
                   other.ib_device.view() != link.ib_device.view();
        });
    }
}

std::vector<port_entry> select_ports(const scope& where, const filter& wanted) {
    const auto processes = read_processes(where);
    std::vector<port_entry> entries;
    where.visit_each([&](net_cookie net) {
        const rdma_view view = rdma_view::of_this_namespace();
        for (const netns::rdma_port& port : view.seen.ports) {
            const netns::interface* interface = view.seen.find_interface(port.interface_index);
            port_entry entry{net, port, interface != nullptr ? interface->name : "",
                             netns::pnet_id_of(port, view.seen, view.pnets)};
            for (const process_status& process : processes) count_links(entry, process);
            if (wanted.admits(port.device, entry.interface)) entries.push_back(entry);
        }
    });
    return entries;
}

void print_ports_as_json(const std::vector<port_entry>& entries, const scope& where) {
    json list = json::array();
    for (const port_entry& entry : entries) {
        json& object = list.emplace_back();
        object["ibdev"] = entry.port.device;
        object["ibport"] = entry.port.number;
        object["netdev"] = entry.interface;
        object["state"] = entry.state();
        object["type"] = netns::name_of(entry.port.kind);
        object["critical"] = entry.critical;
        object["links"] = entry.links;
        object["pnet_id"] = entry.pnet_id;
        object["net"] = entry.net;
        where.add_fields(object, entry.net);
    }
    print_json(list);
}

void print_ports(const std::vector<port_entry>& entries, const request& asked) {
    table listing;
    listing.add_columns(
        {{"Net-Dev", 15}, {"IB-Dev", 8}, {"IB-P", 5}, {"IB-State", 9}, {"Type", 13}, {"Crit", 5}});
    if (asked.details > 0) listing.add_columns({{" FID", 6}, {"PCI-ID", 13}, {"PCHID", 6}});
    listing.add_columns({{"#Links", 7}, {"PNET-ID", 0, fit}});
    asked.where.add_columns(listing);
    for (const port_entry& entry : entries) {
        row cells{cell(entry.interface),
                  cell(entry.port.device),
                  fmt::format("{:4}", entry.port.number),
                  entry.state(),
                  std::string{netns::name_of(entry.port.kind)},
                  entry.critical ? " Yes" : "  No"};
        // FID and PCHID exist only on IBM Z.
        if (asked.details > 0) extend(cells, {" -", cell(pci_address_of(entry.port.device)), "-"});
        extend(cells, {fmt::format("{:6}", entry.links), pnet_cell(entry.pnet_id)});
        asked.where.add_cells(cells, entry.net);
        listing.add_row(cells);
    }
    listing.print();
}

/// Every namespace has one shared-memory device, like the kernel's loopback ISM.
void print_memory_devices(const request& asked) {
    std::map<net_cookie, std::size_t> groups{{asked.where.own(), 0}};
    for (const process_status& process : read_processes(asked.where)) {
        for (const auto& group : process.groups)
            groups[group.net] += group.fabric == diag::mode::smcd ? 1 : 0;
    }
    json list = json::array();
    table listing;
    listing.add_columns(
        {{"FID", 4}, {"Type", 5}, {"PCI-ID", 13}, {"PCHID", 6}, {"InUse", 6}, {"#LGs", 5}, {"PNET-ID"}});
    asked.where.add_columns(listing);
    for (const auto& [net, count] : groups) {
        list.push_back({{"type", "shm"}, {"in_use", count > 0}, {"link_groups", count}, {"net", net}});
        asked.where.add_fields(list.back(), net);
        row cells{"0000", "shm", "-", "-", count > 0 ? "Yes" : "No", fmt::format("{:4}", count), "-"};
        asked.where.add_cells(cells, net);
        listing.add_row(cells);
    }
    asked.json ? print_json(list) : listing.print();
}

}  // namespace

void run_device(request& asked) {
    asked.words.take_if({"show"});
    const filter wanted = filter::read(asked, false);
    if (!asked.is_rdma()) return print_memory_devices(asked);
    const auto entries = select_ports(asked.where, wanted);
    asked.json ? print_ports_as_json(entries, asked.where) : print_ports(entries, asked);
}

}  // namespace usersmc::tools
