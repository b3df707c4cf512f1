#include "core/config/pnet_entry.hpp"

#include <algorithm>

#include "base/fixed_text.hpp"
#include "core/config/text.hpp"

namespace usersmc::config {
namespace {

constexpr std::size_t longest_id = 16;
constexpr std::size_t longest_interface = 15;
constexpr std::size_t longest_device = 63;

std::string name_problem(std::string_view what, std::string_view name, std::size_t longest) {
    using namespace std::string_view_literals;
    if (!name.empty() && name.size() <= longest &&
        name.find_first_of("/: \t\n\r\v\f\0"sv) == std::string::npos) {
        return {};
    }
    return std::string{what} + " name '" + escaped(name) + "' is not valid: it takes 1 to " +
           std::to_string(longest) + " characters, with no space, slash or colon";
}

}  // namespace

std::string canonical_pnet_id(std::string_view text) {
    std::string id{trimmed(text)};
    std::transform(id.begin(), id.end(), id.begin(), to_upper);
    const bool valid = id.size() <= longest_id &&
                       id.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == std::string::npos;
    return valid ? id : "";
}

std::string pnet_id_problem(std::string_view text) {
    return "PNET id '" + escaped(text) + "' is not valid: it takes 1 to 16 letters or digits";
}

std::string add_pnet_entry(pnet_table& table, pnet_entry entry) {
    const std::string id = canonical_pnet_id(entry.id);
    if (id.empty()) return pnet_id_problem(entry.id);
    const bool is_port = entry.interface.empty();
    std::string problem = is_port ? name_problem("device", entry.device, longest_device)
                                  : name_problem("interface", entry.interface, longest_interface);
    if (!problem.empty()) return problem;
    if (is_port && entry.port != 1 && entry.port != 2) return "the port must be 1 or 2";

    const std::string_view held =
        is_port ? table.id_of_port(entry.device, entry.port) : table.id_of_interface(entry.interface);
    if (!held.empty()) {
        return (is_port ? "port " + std::to_string(entry.port) + " of " + escaped(entry.device)
                        : "interface " + escaped(entry.interface)) +
               " already has PNET id " + std::string{held};
    }
    entry.id = id;
    table.add(std::move(entry));
    return {};
}

std::string escaped(std::string_view name) {
    std::string text;
    for (const char letter : name) {
        const bool is_plain =
            letter >= ' ' && letter <= '~' && std::string_view{"#,;\"'\\"}.find(letter) == std::string::npos;
        text += is_plain ? std::string{letter} : escaped_byte(letter);
    }
    return text;
}

std::string escaped_byte(char letter) {
    return std::string{fixed_text<4>::of("\\x", hex{static_cast<std::uint8_t>(letter), 2}).view()};
}

}  // namespace usersmc::config
