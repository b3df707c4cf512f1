#pragma once
#include <array>
#include <optional>

#include "core/config/pnet_cells.hpp"
#include "core/config/pnet_entry.hpp"

/// The row of a PNET file that names its columns.
namespace usersmc::config {

/// The first four are in the order of a row that has no header.
enum class pnet_column { id, interface, device, port, note, unknown };
inline constexpr std::size_t pnet_value_count = 4;

/// In any letter case, and whatever stands between the words.
inline pnet_column column_named(std::string_view cell) {
    constexpr std::array<std::string_view, 5> names{
        "id pnet pnetid", "interface interfacename networkinterface iface netdev",
        "device devicename rdmadevice ibdevice ibdev", "port rdmaport ibport",
        "note notes comment comments description"};
    std::string name{unquoted(cell)};
    std::erase_if(name, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
    for (std::size_t at = 0; at < names.size(); ++at) {
        for (std::string_view rest = names[at]; !rest.empty();) {
            if (same_word(take_until(rest, " "), name)) return static_cast<pnet_column>(at);
        }
    }
    return pnet_column::unknown;
}

constexpr bool is_n_a(std::string_view cell) noexcept {
    return same_word(unquoted(cell), "n/a");
}

struct pnet_header {
    cell_list names;
    /// What stands between its cells, and so between those of its rows. Empty for blanks.
    std::string_view delimiter;
    std::vector<pnet_column> columns{};

    /// Nothing unless the line names the id's column, and the interface's or the device's.
    static std::optional<pnet_header> in(std::string_view line) {
        for (const std::string_view delimiter : {",", ";", "\t", ""}) {
            // Several tabs between names align them.
            if (delimiter == "\t" && trimmed(line).find("\t\t") != std::string_view::npos) continue;
            pnet_header header{delimiter.empty() ? typed_cells(line) : delimited_cells(line, delimiter),
                               delimiter};
            for (const std::string_view name : header.names) header.columns.push_back(column_named(name));
            if (header.has(pnet_column::id) &&
                (header.has(pnet_column::interface) || header.has(pnet_column::device)) &&
                std::ranges::none_of(header.names, is_n_a)) {
                return header;
            }
        }
        return std::nullopt;
    }

    [[nodiscard]] bool has(pnet_column column) const { return std::ranges::count(columns, column) > 0; }

    /// While one of the four is missing, an unknown column may be that one by another name.
    [[nodiscard]] bool ignores(std::size_t at) const {
        if (at >= columns.size()) return false;
        const bool is_complete =
            has(pnet_column::interface) && has(pnet_column::device) && has(pnet_column::port);
        return columns[at] == pnet_column::note || (columns[at] == pnet_column::unknown && is_complete);
    }

    [[nodiscard]] std::string problem() const {
        for (std::size_t at = 0; at < columns.size(); ++at) {
            if (ignores(at) || unquoted(names[at]).empty()) continue;
            const bool is_unknown = columns[at] == pnet_column::unknown;
            if (!is_unknown && std::ranges::count(columns, columns[at]) == 1) continue;
            return "column '" + escaped(unquoted(names[at])) + "' is " +
                   (is_unknown ? "unknown" : "there twice") +
                   ": a header has ID, INTERFACE, DEVICE, PORT and NOTE, and a title starts with #";
        }
        return {};
    }

    /// Fills `values` with a row's id, interface, device and port. Returns what is wrong, if anything.
    [[nodiscard]] std::string pick(std::string_view line, cell_list& values) const {
        const auto is_ignored = [this](std::size_t at) { return ignores(at); };
        const cell_list cells =
            delimiter.empty() ? typed_cells(line) : delimited_cells(line, delimiter, is_ignored);
        values.assign(pnet_value_count, {});
        for (std::size_t at = 0; at < cells.size(); ++at) {
            // The next line would be the rest of this cell.
            if (cells[at].starts_with('"') && std::ranges::count(cells[at], '"') % 2 != 0)
                return "a quote is not closed within its field";
            if (ignores(at) || unquoted(cells[at]).empty()) continue;
            if (at >= columns.size() || columns[at] == pnet_column::unknown)
                return "the header names no column for '" + escaped(unquoted(cells[at])) + "'";
            values[static_cast<std::size_t>(columns[at])] = cells[at];
        }
        return {};
    }
};

}  // namespace usersmc::config
