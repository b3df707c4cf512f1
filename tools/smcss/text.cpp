#include <fmt/core.h>

#include "tools/common/gid_text.hpp"
#include "tools/smcss/listing.hpp"

namespace usersmc::tools {
namespace {

using enum column::sizing;
constexpr std::size_t address_width = 23;

/// A long address loses its end, never its port.
std::string address_cell(const endpoint& end, bool wide) {
    std::string whole = to_text(end).c_str();
    if (wide || whole.size() <= address_width) return whole;
    const std::string tail = fmt::format("..:{}", end.port);
    return whole.substr(0, address_width - tail.size()) + tail;
}

bool is_fallback(const socket_entry& entry) {
    return !entry.is_listener && entry.outcome.transport == diag::mode::tcp;
}

std::string mode_cell(const socket_entry& entry) {
    if (entry.is_listener) return "-";
    std::string text{diag::name_in(diag::mode_names, entry.outcome.transport)};
    if (!is_fallback(entry)) return text;
    text += " " + code_text(diag::code_of(entry.outcome.why));
    return entry.status->peer_code == 0 ? text : text + "/" + code_text(entry.status->peer_code);
}

/// Where a count of bytes stands in a ring, as wraps and offset.
std::string cursor_cell(std::uint64_t bytes, std::uint32_t ring) {
    return ring == 0 ? "-" : fmt::format("{:04x}:{:08x}", bytes / ring & 0xffffU, bytes % ring);
}

const std::vector<column> debug_columns{
    {"Shutd"},         {"Token", 8},      {"Sndbuf", 8},     {"Rcvbuf", 8},       {"Peerbuf", 8},
    {"rxprod-Cursor"}, {"rxcons-Cursor"}, {"rxFlags"},       {"txprod-Cursor"},   {"txcons-Cursor"},
    {"txFlags"},       {"txprep-Cursor"}, {"txsent-Cursor"}, {"txfin-Cursor", 13}};

/// Cursors that the peer moves are in no status record, since publishing them would cost the data path.
row debug_cells(const socket_entry& entry) {
    const diag::connection_status& status = *entry.status;
    const std::string sent = cursor_cell(status.moved.smc_tx, status.send_ring);
    return {std::string{entry.kernel.shutdown},
            "-",
            fmt::format("{:08x}", status.send_ring),
            fmt::format("{:08x}", status.receive_ring),
            "-",
            "-",
            cursor_cell(status.moved.smc_rx, status.receive_ring),
            "-",
            sent,
            "-",
            "-",
            sent,
            sent,
            "-"};
}

const std::vector<column> smcr_columns{{"Role"},   {"IB-device", 15}, {"Port"},
                                       {"Linkid"}, {"GID", 40},       {"Peer-GID", 40}};

row smcr_cells(const socket_entry& entry) {
    if (entry.link == nullptr || entry.group == nullptr) return row(smcr_columns.size(), "-");
    const diag::link_status& link = *entry.link;
    return {std::string{diag::name_in(diag::role_names, entry.group->side)},
            cell(link.ib_device.view()),
            fmt::format("{:02x}", link.port),
            fmt::format("{:02x}", link.number),
            gid_text(link.gid),
            gid_text(link.peer_gid)};
}

const std::vector<column> smcd_columns{
    {"GID", 16}, {"Token", 16}, {"Peer-GID", 16}, {"Peer-Token", 16}, {"Linkid", 8}};

row smcd_cells(const socket_entry& entry) {
    if (entry.group == nullptr) return row(smcd_columns.size(), "-");
    return {fmt::format("{:016x}", entry.group->gid), "-", fmt::format("{:016x}", entry.group->peer_gid), "-",
            id_text(entry.group->id)};
}

const std::vector<column> window_columns{{"TX-Window"}, {"TX-Limit", 10}, {"RX-Window"}, {"RX-Limit", 10}};

row window_cells(const diag::connection_status& status) {
    if (status.link_group == 0) return row(window_columns.size(), "-");
    return {std::to_string(status.send_ring),
            std::string{diag::name_in(diag::window_limit_names, status.send_limit)},
            std::to_string(status.receive_ring),
            std::string{diag::name_in(diag::window_limit_names, status.receive_limit)}};
}

row cells_of(const socket_entry& entry, const scope& where, const smcss_options& options) {
    const diag::connection_status& status = *entry.status;
    row cells{std::string{entry.kernel.state},
              fmt::format("{:05}", entry.kernel.uid),
              fmt::format("{:07}", entry.kernel.inode),
              address_cell(status.local, options.wide),
              entry.is_listener ? "-" : address_cell(status.peer, options.wide),
              "0000",
              mode_cell(entry)};
    if (options.debug) extend(cells, debug_cells(entry));
    if (options.window) extend(cells, window_cells(status));
    if (options.smcr) extend(cells, smcr_cells(entry));
    if (options.smcd) extend(cells, smcd_cells(entry));
    cells.emplace_back(is_fallback(entry) ? diag::name_of(entry.outcome.why) : "-");
    const diag::traffic& moved = status.moved;
    for (const auto count : {moved.smc_tx, moved.smc_rx, moved.tcp_tx, moved.tcp_rx}) {
        cells.push_back(std::to_string(count));
    }
    where.add_cells(cells, status.net);
    cells.push_back(process_text(*entry.process));
    return cells;
}

void print_remedies(const std::vector<socket_entry>& entries) {
    std::map<diag::reason, std::string_view> details;
    for (const socket_entry& entry : entries) {
        if (!is_fallback(entry)) continue;
        details.emplace(entry.outcome.why, entry.status->detail.view());
        details.emplace(diag::reason{entry.status->peer_code}, "");
    }
    for (const auto& [why, detail] : details) {
        const auto info = diag::info_of(why);
        if (!info) continue;
        fmt::print("\n{} {}: {}\n", code_text(diag::code_of(why)), info->name, info->meaning);
        if (!detail.empty()) fmt::print("  For example: {}\n", cell(detail));
        fmt::print("  Remedy: {}\n", info->remedy);
    }
}

}  // namespace

void print_text(const std::vector<socket_entry>& entries, const scope& where, const smcss_options& options) {
    table listing;
    const column::sizing address_sizing = options.wide ? fit : fixed;
    listing.add_columns({{"State", 14},
                         {"UID", 5},
                         {"Inode", 7},
                         {"Local Address", address_width, address_sizing},
                         {"Peer Address", address_width, address_sizing},
                         {"Intf"},
                         {"Mode", 0, fit}});
    if (options.debug) listing.add_columns(debug_columns);
    if (options.window) listing.add_columns(window_columns);
    if (options.smcr) listing.add_columns(smcr_columns);
    if (options.smcd) listing.add_columns(smcd_columns);
    listing.add_columns({{"Why", 0, fit}});
    for (const char* heading : {"SMC-TX", "SMC-RX", "TCP-TX", "TCP-RX"})
        listing.add_columns({{heading, 0, fit_right}});
    where.add_columns(listing);
    listing.add_columns({{"Process"}});
    for (const socket_entry& entry : entries) listing.add_row(cells_of(entry, where, options));
    listing.print();
    if (options.explain) print_remedies(entries);
}

}  // namespace usersmc::tools
