#include "core/config/pnet_text.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/config/pnet_doubts.hpp"

namespace usersmc::config {
namespace {

constexpr std::string_view heading = "# usersmc PNET table, version ";
constexpr int format_version = 1;
constexpr std::string_view no_port = "255";
constexpr std::string_view row_forms =
    "a row is 'ID INTERFACE', 'ID INTERFACE DEVICE [PORT]' or 'ID n/a DEVICE [PORT]', and a title starts "
    "with #";

bool is_unprintable(char letter) noexcept {
    return letter < ' ' || letter > '~';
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

std::string add_row(cell_list fields, pnet_table& table) {
    const bool has_extra = fields.size() > pnet_value_count;
    fields.resize(pnet_value_count);
    std::array<std::string, pnet_value_count> values;
    for (std::size_t at = 0; at < values.size(); ++at) {
        if (fields[at].find('\0') != std::string::npos)
            return "a NUL byte: save the file as plain text or CSV, in UTF-8";
        if (std::any_of(fields[at].begin(), fields[at].end(), is_unprintable)) {
            return "'" + escaped(fields[at]) +
                   "' is not plain ASCII: retype it, with ordinary spaces, or write other bytes as \\xNN";
        }
        const std::string_view word = unquoted(fields[at]);
        if (word.find_first_of("\"'") != std::string::npos) return "a quote is not closed within its field";
        values[at] = unescaped(word);
        if (at > 0 && (is_n_a(values[at]) || word == "-")) values[at].clear();
    }
    if (has_extra) return "too many fields: " + std::string{row_forms};
    // A column of numbers with gaps is often saved as 1.0 and 2.0.
    if (values.back().size() > 2 && values.back().ends_with(".0"))
        values.back().resize(values.back().size() - 2);
    const auto& [id, interface, device, port] = values;
    if (interface.empty() && device.empty()) return "no interface or device: " + std::string{row_forms};
    if (device.empty() && !port.empty() && port != no_port)
        return "a port with no device: " + std::string{row_forms};
    // `NET1 rxe0 1` would otherwise name an interface rxe0 and a device 1.
    if (parse_number<int>(device) && !unquoted(fields[2]).starts_with('\\')) {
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

/// A line that is neither blank nor a comment.
struct row {
    int number;
    std::string_view line;
    cell_list cells;

    [[nodiscard]] std::size_t offset_of(std::string_view cell) const { return cell.data() - line.data(); }
    /// What stands between the first two cells.
    [[nodiscard]] std::string_view first_gap() const {
        return cells.size() < 2 ? "" : std::string_view{cells[0].data() + cells[0].size(), cells[1].data()};
    }
};

/// Adds a file's rows to a table, in their order. Whatever can be read in two ways is a problem.
class row_reader {
public:
    row_reader(const std::vector<row>& rows, const interface_test& exists) : rows_{rows}, exists_{exists} {
        for (const row& one : rows) {
            ++rows_of_series_[series_of(one.cells.front())];
            if (header_line_ == 0 && pnet_header::in(one.line)) header_line_ = one.number;
            if (third_offset_ == 0) remember_layout(one);
        }
    }

    /// Returns what is wrong with the row, if anything.
    std::string read(const row& one, pnet_table& table) {
        if (one.number < header_line_) {
            if (!names_hardware(one.cells, exists_)) return {};
            return "this stands above the header of line " + std::to_string(header_line_) +
                   ": move an entry below it, and start a title with #";
        }
        if (auto header = pnet_header::in(one.line)) {
            header_ = std::move(header);
            header_row_ = &one;
            remember_layout(one);
            if (&one == &rows_.back() && table.entries().empty()) return "the header has no entries below it";
            return header_->problem();
        }
        cell_list values = one.cells;
        std::string problem = header_ ? header_->pick(one.line, values) : "";
        // Tabs before a device and its port can only stand for an empty cell.
        if (!header_ && values.size() == 3 && skips_a_tab(one) && has_digit(unquoted(values[2]).substr(0, 1)))
            values.insert(values.begin() + 1, std::string_view{});
        if (problem.empty()) problem = add_row(values, table);
        if (problem.empty() && !has_fixed_columns()) problem = layout_doubt(one);
        if (problem.empty()) problem = wording_doubt(values);
        remember_layout(one);
        return problem;
    }

private:
    [[nodiscard]] bool has_fixed_columns() const { return header_ && !header_->delimiter.empty(); }

    static bool skips_a_tab(const row& one) {
        const std::string_view gap = one.first_gap();
        return std::ranges::count(gap, '\t') > 1 && gap.find_first_of(",;") == std::string_view::npos;
    }

    void remember_layout(const row& one) {
        if (one.cells.size() > 2) third_offset_ = one.offset_of(one.cells[2]);
    }

    /// Blanks may align cells, or stand for an empty one.
    [[nodiscard]] std::string layout_doubt(const row& one) const {
        if (one.line.starts_with('\t') && !rows_.front().line.starts_with('\t') && one.first_gap() == "\t")
            return "the first tab may stand for an empty PNET id: start the row with its id";
        if (header_ && one.cells.size() > 2 && one.cells.size() < header_row_->cells.size() &&
            one.offset_of(one.cells.back()) == header_row_->offset_of(header_row_->cells.back())) {
            return "the row reaches the header's last column with too few fields: write n/a for an empty one";
        }
        if (one.cells.size() != 2) return {};
        const bool is_under_third =
            one.first_gap().starts_with("  ") && one.offset_of(one.cells[1]) == third_offset_;
        if (!skips_a_tab(one) && !is_under_third) return {};
        return "the gap before '" + escaped(unquoted(one.cells[1])) +
               "' may be an empty field: write n/a before a device, or after an interface";
    }

    /// A row with `n/a` is never in doubt, so every table that `to_text` wrote is read as it is.
    [[nodiscard]] std::string wording_doubt(cell_list values) const {
        if (std::ranges::any_of(values, is_n_a)) return {};
        values.resize(pnet_value_count);
        for (const std::string_view name : {values[1], values[2]}) {
            if (!is_filler(name) || (exists_ && exists_(unquoted(name)))) continue;
            return "'" + escaped(unquoted(name)) + "' does not look like a name: write n/a for none";
        }
        if (!values[3].empty() || names_hardware(values, exists_)) return {};
        if (has_fixed_columns() && (starts_with_letter(unquoted(values[1])) || !values[2].empty())) return {};
        const std::string series = series_of(values[0]);
        const auto alike = rows_of_series_.find(series);
        if (!series.empty() && (rows_.size() == 1 || (alike != rows_of_series_.end() && alike->second > 1)))
            return {};
        return "'" + escaped(unquoted(values[0])) +
               "' may start a title or an entry: put # before a title, and write an entry as "
               "'ID INTERFACE n/a' or with its port";
    }

    const std::vector<row>& rows_;
    const interface_test& exists_;
    std::map<std::string, int> rows_of_series_;
    /// Of the first header; 0 for none.
    int header_line_ = 0;
    std::optional<pnet_header> header_;
    const row* header_row_ = nullptr;
    /// Where the third cell starts in the last row that had one, or else in the first that has.
    std::size_t third_offset_ = 0;
};

pnet_reading problem_at(int line, const std::string& problem) {
    return {.problem = "line " + std::to_string(line) + ": " + problem};
}

}  // namespace

pnet_reading parse_pnet_table(std::string_view text, const interface_test& exists) {
    std::vector<row> rows;
    for (int number = 1; !text.empty(); ++number) {
        const std::string_view line = take_line(text);
        if (const auto problem = version_problem(trimmed(line)); !problem.empty())
            return problem_at(number, problem);
        cell_list cells = typed_cells(line);
        // A spreadsheet may put a comment in quotes.
        if (!cells.empty() && !trimmed(line).starts_with("\"#"))
            rows.push_back({number, line, std::move(cells)});
    }
    pnet_reading reading;
    row_reader reader{rows, exists};
    for (const row& one : rows) {
        if (const auto problem = reader.read(one, reading.table); !problem.empty())
            return problem_at(one.number, problem);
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
