#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace usersmc::tools {

struct column {
    enum class sizing {
        /// As wide as smc-tools prints it; a longer cell pushes the rest of its row along.
        fixed,
        fit,
        fit_right,
    };
    std::string_view heading;
    std::size_t width = 0;
    sizing size = sizing::fixed;
};

using row = std::vector<std::string>;

/// Columns one space apart. Cells are printed as they are, so other people's text must be `printable`.
class table {
public:
    void add_columns(const std::vector<column>& more) {
        columns_.insert(columns_.end(), more.begin(), more.end());
    }
    void add_row(row cells) { rows_.push_back(std::move(cells)); }
    [[nodiscard]] std::string text() const;
    void print() const;

private:
    std::vector<column> columns_;
    std::vector<row> rows_;
};

inline void extend(row& cells, const row& more) {
    cells.insert(cells.end(), more.begin(), more.end());
}

/// `printable`, with a dash for nothing so that the row keeps its number of fields.
std::string cell(std::string_view text);
/// Every PNET ID is user-defined, which smc-tools marks with a star.
std::string pnet_cell(std::string_view id);
/// `0x03010000`
std::string code_text(std::uint32_t code);
/// A link group's ID: `0000012a`.
std::string id_text(std::uint32_t id);
/// `999`, `1.50K`, `12.3M`, in powers of 1024.
std::string abbreviated(double count);

}  // namespace usersmc::tools
