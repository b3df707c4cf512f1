#include <fmt/core.h>

#include "tools/common/gid_text.hpp"
#include "tools/common/json.hpp"
#include "tools/common/snapshot.hpp"
#include "tools/launch/printable.hpp"
#include "tools/smc/request.hpp"

namespace usersmc::tools {
namespace {

using enum column::sizing;
constexpr auto os_names = std::to_array<std::string_view>({"UNKNOWN", "ZOS", "LINUX", "AIX"});

struct group_entry {
    const process_status* process;
    diag::link_group_status status;
    std::size_t connections;
    /// Those that the filter admits.
    std::vector<diag::link_status> links;

    [[nodiscard]] std::string role() const {
        return std::string{diag::name_in(diag::role_names, status.side)};
    }
    [[nodiscard]] std::string type() const {
        return std::string{diag::name_in(diag::group_type_names, status.type)};
    }
};

std::vector<group_entry> select_groups(const std::vector<process_status>& processes, diag::mode fabric,
                                       const filter& wanted) {
    std::vector<group_entry> entries;
    for (const process_status& process : processes) {
        std::map<std::uint32_t, std::size_t> connections;
        for (const auto& connection : process.connections) ++connections[connection.link_group];
        for (const auto& group : process.groups) {
            if (group.fabric != fabric || wanted.link_group.value_or(group.id) != group.id) continue;
            group_entry entry{&process, group, connections[group.id], {}};
            std::ranges::copy_if(process.links, std::back_inserter(entry.links), [&](const auto& link) {
                return link.link_group == group.id &&
                       wanted.admits(link.ib_device.view(), link.net_device.view());
            });
            std::ranges::sort(entry.links, {}, &diag::link_status::number);
            if (!entry.links.empty() || (!wanted.ib_device && !wanted.net_device)) entries.push_back(entry);
        }
    }
    return entries;
}

json common_fields(const group_entry& group, const scope& where) {
    json object;
    object["id"] = id_text(group.status.id);
    object["net"] = group.status.net;
    where.add_fields(object, group.status.net);
    object["pid"] = group.process->pid;
    object["process"] = group.process->name;
    object["role"] = group.role();
    object["type"] = group.type();
    return object;
}

json group_object(const group_entry& group, const request& asked) {
    const diag::link_group_status& status = group.status;
    json object = common_fields(group, asked.where);
    object["connections"] = group.connections;
    object["pnet_id"] = status.pnet_id.view();
    object["vlan"] = status.vlan;
    object["version"] = status.smc_version;
    object["peer_release"] = status.peer_release;
    object["peer_host"] = status.peer_host.view();
    object["peer_os"] = diag::name_in(os_names, status.peer_os);
    object["eid"] = status.eid.view();
    object["send_bytes"] = status.send_bytes;
    object["receive_bytes"] = status.receive_bytes;
    if (asked.is_rdma()) {
        object["direct"] = status.direct != 0;
    } else {
        object["peer_pid"] = status.peer_pid;
    }
    return object;
}

json link_object(const group_entry& group, const diag::link_status& link, const scope& where) {
    json object = common_fields(group, where);
    object["link"] = link.number;
    object["state"] = diag::name_in(diag::link_state_names, link.state);
    object["connections"] = link.connections;
    object["netdev"] = link.net_device.view();
    object["ibdev"] = link.ib_device.view();
    object["ibport"] = link.port;
    object["link_uid"] = id_text(link.uid);
    object["peer_uid"] = id_text(link.peer_uid);
    object["gid"] = gid_text(link.gid);
    object["peer_gid"] = gid_text(link.peer_gid);
    object["path"] = link.path.view();
    return object;
}

void print_details(const group_entry& group, const request& asked) {
    const diag::link_group_status& status = group.status;
    const auto line = [](std::string_view key, const auto& value) { fmt::print("{:<9}: {}\n", key, value); };
    line("LG-ID", id_text(status.id));
    if (asked.is_rdma()) {
        line("LG-Role", group.role());
        line("LG-Type", group.type());
    }
    line("VLAN", status.vlan);
    line("PNET-ID", printable(status.pnet_id.view()));
    line("Version", status.smc_version);
    if (status.smc_version >= 2) {
        line("Peer-Rel", status.peer_release);
        line("Peer-Host", printable(status.peer_host.view()));
        line("Peer-OS", diag::name_in(os_names, status.peer_os));
        if (asked.is_rdma()) line("Direct", status.direct != 0 ? "Yes" : "No");
        line("EID", printable(status.eid.view()));
    }
    line("#Conns", group.connections);
    line("Sndbuf", fmt::format("{} B", status.send_bytes));
    line(asked.is_rdma() ? "RMB" : "DMB", fmt::format("{} B", status.receive_bytes));
    line("Process", process_text(*group.process));
    if (status.peer_pid != 0) line("Peer-PID", status.peer_pid);
    line("Net", status.net);
    if (asked.where.is_all()) line("Netns", cell(asked.where.name_of(status.net)));
    fmt::print("\n");
}

/// Our columns follow those of smc-tools.
void finish_columns(table& listing, const scope& where) {
    where.add_columns(listing);
    listing.add_columns({{"Process"}});
}

void finish_row(table& listing, row cells, const group_entry& group, const scope& where) {
    where.add_cells(cells, group.status.net);
    cells.push_back(process_text(*group.process));
    listing.add_row(std::move(cells));
}

void print_groups(const std::vector<group_entry>& groups, const request& asked) {
    table listing;
    listing.add_columns({{"LG-ID", 8}});
    if (asked.is_rdma()) listing.add_columns({{"LG-Role", 8}, {"LG-Type", 8}});
    listing.add_columns({{"VLAN", 5}, {"#Conns", 7}, {"PNET-ID", 8, fit}});
    finish_columns(listing, asked.where);
    for (const group_entry& group : groups) {
        row cells{id_text(group.status.id)};
        if (asked.is_rdma()) extend(cells, {group.role(), group.type()});
        extend(cells, {fmt::format("{:4}", group.status.vlan), fmt::format("{:6}", group.connections),
                       pnet_cell(group.status.pnet_id.view())});
        finish_row(listing, cells, group, asked.where);
    }
    listing.print();
}

void print_links(const std::vector<group_entry>& groups, const request& asked) {
    table listing;
    listing.add_columns(
        {{"LG-ID", 8}, {"LG-Role", 8}, {"LG-Type", 8}, {"Net-Dev", 15}, {"Link-State", 15}, {"#Conns", 7}});
    if (asked.details >= 1)
        listing.add_columns({{"Link-UID", 9}, {"Peer-UID", 9}, {"IB-Dev", 9}, {"IB-P", 5}});
    if (asked.details >= 2) listing.add_columns({{"Local-GID", 41}, {"Peer-GID", 41}, {"Path", 0, fit}});
    finish_columns(listing, asked.where);
    for (const group_entry& group : groups) {
        for (const diag::link_status& link : group.links) {
            row cells{id_text(group.status.id),
                      group.role(),
                      group.type(),
                      cell(link.net_device.view()),
                      std::string{diag::name_in(diag::link_state_names, link.state)},
                      fmt::format("{:6}", link.connections)};
            if (asked.details >= 1) {
                extend(cells, {id_text(link.uid), id_text(link.peer_uid), cell(link.ib_device.view()),
                               fmt::format("{:4}", link.port)});
            }
            if (asked.details >= 2)
                extend(cells, {gid_text(link.gid), gid_text(link.peer_gid), cell(link.path.view())});
            finish_row(listing, cells, group, asked.where);
        }
    }
    listing.print();
}

/// Shared memory needs no link, but scripts may ask both commands the same: each group stands for one.
void add_memory_links(std::vector<group_entry>& groups) {
    for (group_entry& group : groups) {
        group.links.push_back({.connections = static_cast<std::uint32_t>(group.connections),
                               .state = diag::link_state::active});
    }
}

}  // namespace

void run_linkgroup(request& asked) {
    const bool wants_links = asked.words.take_if({"show", "link-show"}) == "link-show";
    const filter wanted = filter::read(asked, true);
    const auto processes = read_processes(asked.where);
    auto groups = select_groups(processes, asked.fabric, wanted);
    if (wants_links && !asked.is_rdma()) add_memory_links(groups);
    if (asked.json) {
        json list = json::array();
        for (const group_entry& group : groups) {
            if (!wants_links) list.push_back(group_object(group, asked));
            for (const auto& link : group.links) {
                if (wants_links) list.push_back(link_object(group, link, asked.where));
            }
        }
        print_json(list);
    } else if (wants_links) {
        print_links(groups, asked);
    } else if (asked.details > 0) {
        for (const group_entry& group : groups) print_details(group, asked);
    } else {
        print_groups(groups, asked);
    }
}

}  // namespace usersmc::tools
