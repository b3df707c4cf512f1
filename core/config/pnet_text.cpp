#include "core/config/pnet_text.hpp"

#include <algorithm>
#include <array>

#include "core/config/text.hpp"

namespace usersmc::config {
namespace {

constexpr std::string_view heading = "# usersmc PNET table, version ";
constexpr int format_version = 1;
constexpr std::string_view no_port = "255";
constexpr std::string_view row_forms =
    "a row is 'ID INTERFACE', 'ID INTERFACE DEVICE [PORT]' or 'ID n/a DEVICE [PORT]'";

/// As plain bytes with line feeds, whichever way an editor saved it.
std::string normalised(std::string_view text) {
    std::string plain{text};
    if (const bool little = text.starts_with("\xff\xfe"); little || text.starts_with("\xfe\xff")) {
        plain.clear();
        for (std::size_t at = 2; at + 1 < text.size(); at += 2) {
            const char low = text[little ? at : at + 1];
            const bool is_ascii = text[little ? at + 1 : at] == 0 && (low & 0x80) == 0;
            plain += is_ascii ? low : '\x7f';
        }
    }
    const auto replace = [&](std::string_view from, std::string_view to) {
        for (std::size_t at = 0; (at = plain.find(from, at)) != std::string::npos;)
            plain.replace(at, from.size(), to);
    };
    replace("\r\n", "\n");
    replace("\r", "\n");
    replace("\xef\xbb\xbf", "");
    replace("\xc2\xa0", " ");
    return plain;
}

bool is_unprintable(char letter) noexcept {
    return letter < ' ' || letter > '~';
}

std::string_view unquoted(std::string_view word) noexcept {
    if (word.size() >= 2 && word.front() == word.back() && (word.front() == '"' || word.front() == '\'')) {
        word = trimmed(word.substr(1, word.size() - 2));
    }
    return word;
}

std::string unescaped(std::string_view word) {
    std::string name;
    while (!word.empty()) {
        const auto byte = word.starts_with("\\x") && word.size() >= 4
                              ? parse_number<std::uint8_t>(word.substr(2, 2), 16)
                              : std::nullopt;
        name += byte ? static_cast<char>(*byte) : word.front();
        word.remove_prefix(byte ? 4 : 1);
    }
    return name;
}

/// An empty cell between commas or semicolons counts as a field; those at the end of the line do not.
std::vector<std::string_view> fields_of(std::string_view line) {
    std::vector<std::string_view> fields;
    while (!line.empty()) {
        std::string_view cell = trimmed(take_until(line, ",;"));
        do {
            fields.push_back(take_until(cell, " \t"));
            cell = trimmed(cell);
        } while (!cell.empty());
    }
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    return fields;
}

std::string add_row(std::vector<std::string_view> fields, pnet_table& table) {
    if (fields.size() > 4) return "too many fields: " + std::string{row_forms};
    fields.resize(4);
    std::array<std::string, 4> values;
    for (std::size_t at = 0; at < values.size(); ++at) {
        if (std::any_of(fields[at].begin(), fields[at].end(), is_unprintable)) {
            return "'" + escaped(fields[at]) + "' is not plain ASCII: write other bytes as \\xNN";
        }
        const std::string_view word = unquoted(fields[at]);
        if (word.find_first_of("\"'") != std::string::npos) return "a quote is not closed within its field";
        values[at] = unescaped(word);
        if (at > 0 && (same_word(values[at], "n/a") || fields[at] == "-")) values[at].clear();
    }
    const auto& [id, interface, device, port] = values;
    if (interface.empty() && device.empty()) return "no interface or device: " + std::string{row_forms};
    if (device.empty() && !port.empty() && port != no_port)
        return "a port with no device: " + std::string{row_forms};
    // `NET1 rxe0 1` would otherwise name an interface rxe0 and a device 1.
    if (parse_number<int>(device) && !fields[2].starts_with('\\')) {
        return "'" + device + "' stands where the device belongs: " + std::string{row_forms};
    }

    // A row that repeats an earlier one says nothing new.
    const std::string known = canonical_pnet_id(id);
    const std::uint8_t number = port.empty() ? 1 : parse_number<std::uint8_t>(port).value_or(0);
    std::string problem;
    if (!interface.empty() && (known.empty() || table.id_of_interface(interface) != known)) {
        problem = add_pnet_entry(table, {.id = id, .interface = interface});
    }
    if (problem.empty() && !device.empty() && (known.empty() || table.id_of_port(device, number) != known)) {
        problem = add_pnet_entry(table, {.id = id, .device = device, .port = number});
    }
    return problem;
}

std::string version_problem(std::string_view line) {
    if (!line.starts_with(heading)) return {};
    const auto version = parse_number<int>(trimmed(line.substr(heading.size())));
    if (!version || *version <= format_version) return {};
    return "the table has version " + std::to_string(*version) + ", and this release reads up to " +
           std::to_string(format_version);
}

/// A name that would read as "none" or as a port has its first byte escaped.
std::string field(const std::string& name) {
    if (name.empty()) return "n/a";
    return name == "-" || parse_number<int>(name) ? escaped_byte(name.front()) + name.substr(1)
                                                  : escaped(name);
}

}  // namespace

pnet_reading parse_pnet_table(std::string_view text) {
    const std::string plain = normalised(text);
    std::string_view rest = plain;
    pnet_reading reading;
    for (int number = 1; !rest.empty(); ++number) {
        std::string_view line = take_until(rest, "\n");
        std::string problem = version_problem(line);
        const std::vector<std::string_view> fields = fields_of(take_until(line, "#"));
        if (!fields.empty()) problem = add_row(fields, reading.table);
        if (!problem.empty()) return {.problem = "line " + std::to_string(number) + ": " + problem};
    }
    return reading;
}

std::string to_text(const pnet_table& table) {
    std::string text =
        std::string{heading} + std::to_string(format_version) + "\n# ID INTERFACE DEVICE PORT\n";
    for (const pnet_entry& entry : table.entries()) text += to_row(entry) + '\n';
    return text;
}

std::string to_row(const pnet_entry& entry) {
    const std::string port = entry.device.empty() ? std::string{no_port} : std::to_string(entry.port);
    return entry.id + ' ' + field(entry.interface) + ' ' + field(entry.device) + ' ' + port;
}

}  // namespace usersmc::config
