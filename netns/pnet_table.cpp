#include "netns/pnet_table.hpp"

#include <algorithm>

namespace usersmc::netns {
namespace {

bool same_name(std::string_view left, std::string_view right) noexcept {
    const auto folded = [](char letter) {
        return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    };
    return std::ranges::equal(left, right, {}, folded, folded);
}

}  // namespace

bool pnet_entry::names(std::string_view device_name, int number) const noexcept {
    return !device.empty() && same_name(device, device_name) && port == number;
}

bool pnet_table::remove(std::string_view id) {
    return std::erase_if(entries_, [&](const pnet_entry& entry) { return entry.id == id; }) > 0;
}

std::string_view pnet_table::id_of_interface(std::string_view name) const noexcept {
    for (const pnet_entry& entry : entries_) {
        if (!name.empty() && same_name(entry.interface, name)) return entry.id;
    }
    return {};
}

std::string_view pnet_table::id_of_port(std::string_view device, int number) const noexcept {
    for (const pnet_entry& entry : entries_) {
        if (entry.names(device, number)) return entry.id;
    }
    return {};
}

}  // namespace usersmc::netns
