#include "tools/common/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/launch/printable.hpp"

namespace usersmc::tools {

std::string table::text() const {
    row headings;
    std::vector<std::size_t> widths;
    for (const column& one : columns_) {
        std::size_t width = std::max(one.width, one.heading.size());
        if (one.size != column::sizing::fixed) {
            for (const row& cells : rows_) width = std::max(width, cells.at(widths.size()).size());
        }
        headings.emplace_back(one.heading);
        widths.push_back(width);
    }
    std::string result;
    const auto add_line = [&](const row& cells) {
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            const std::string padding(widths[i] - std::min(widths[i], cells.at(i).size()), ' ');
            result += columns_[i].size == column::sizing::fit_right ? padding + cells[i] : cells[i] + padding;
            result += ' ';
        }
        result.erase(result.find_last_not_of(' ') + 1);
        result += '\n';
    };
    add_line(headings);
    std::ranges::for_each(rows_, add_line);
    return result;
}

void table::print() const {
    fmt::print("{}", text());
}

std::string cell(std::string_view text) {
    return text.empty() ? "-" : printable(text);
}

std::string pnet_cell(std::string_view id) {
    return id.empty() ? "-" : "*" + printable(id);
}

std::string code_text(std::uint32_t code) {
    return fmt::format("{:#010x}", code);
}

std::string id_text(std::uint32_t id) {
    return fmt::format("{:08x}", id);
}

std::string abbreviated(double count) {
    if (count < 999.5) return fmt::format("{:.0f}", count);
    std::string_view units = "KMGTPE";
    for (count /= 1024; count >= 999.5 && units.size() > 1; count /= 1024) units.remove_prefix(1);
    return fmt::format("{:.{}f}{}", count, count < 9.995 ? 2 : count < 99.95 ? 1 : 0, units.front());
}

}  // namespace usersmc::tools
