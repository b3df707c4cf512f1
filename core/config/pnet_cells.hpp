#pragma once
#include <functional>
#include <string>
#include <vector>

#include "core/config/text.hpp"

/// Cutting a PNET file into lines and cells. Cells keep their quotes, and are views of their line.
namespace usersmc::config {

using cell_list = std::vector<std::string_view>;

/// A line ends with LF, CR LF or CR.
inline std::string_view take_line(std::string_view& text) noexcept {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = text.substr(0, end);
    text.remove_prefix(text.substr(end).starts_with("\r\n") ? end + 2 : std::min(end + 1, text.size()));
    return line;
}

constexpr bool is_quote(char letter) noexcept {
    return letter == '"' || letter == '\'';
}

constexpr std::string_view unquoted(std::string_view cell) noexcept {
    const bool is_quoted = cell.size() >= 2 && is_quote(cell.front()) && cell.back() == cell.front();
    return is_quoted ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
}

/// Removes what comes before the first of `ends` that is not in quotes. A quote opens only at the start.
inline std::string_view take_cell(std::string_view& line, std::string_view ends) noexcept {
    const std::string_view start = trimmed(line.substr(0, line.find_first_of(ends)));
    std::size_t at = 0;
    if (!start.empty() && is_quote(start.front())) {
        at = line.find(start.front());
        while (line.substr(at).starts_with(start.front())) {
            const std::size_t closing = line.find(start.front(), at + 1);
            if (closing == std::string_view::npos) break;
            at = closing + 1;
        }
    }
    const std::string_view cell = line.substr(0, line.find_first_of(ends, at));
    line.remove_prefix(cell.size());
    return trimmed(cell);
}

inline cell_list without_empty_end(cell_list cells) {
    while (!cells.empty() && unquoted(cells.back()).empty()) cells.pop_back();
    return cells;
}

/// As a spreadsheet saves a row: each of `delimiters` ends a cell. `#` starts a comment, except in free text.
inline cell_list delimited_cells(std::string_view line, std::string_view delimiters,
                                 const std::function<bool(std::size_t)>& is_free_text = {}) {
    const std::string or_comment = std::string{delimiters} + '#';
    cell_list cells;
    for (;; line.remove_prefix(1)) {
        const bool is_free = is_free_text && is_free_text(cells.size());
        cells.push_back(take_cell(line, is_free ? delimiters : std::string_view{or_comment}));
        if (line.empty() || line.front() == '#') return without_empty_end(std::move(cells));
    }
}

/// As people type a row: any run of blanks ends a cell, unless a comma or semicolon ends the first.
inline cell_list typed_cells(std::string_view line) {
    cell_list cells;
    for (std::string_view rest = trimmed(line); !rest.empty() && rest.front() != '#'; rest = trimmed(rest)) {
        cells.push_back(take_cell(rest, " \t,;#"));
        rest = trimmed(rest);
        if (!rest.starts_with(',') && !rest.starts_with(';')) continue;
        if (cells.size() == 1) return delimited_cells(line, ",;");
        rest.remove_prefix(1);
    }
    return without_empty_end(std::move(cells));
}

}  // namespace usersmc::config
