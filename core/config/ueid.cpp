#include "core/config/ueid.hpp"

#include "core/config/files.hpp"
#include "core/config/run_directory.hpp"
#include "core/config/text.hpp"

namespace usersmc::config {

bool ueid_list::is_valid(std::string_view id) noexcept {
    return !id.empty() && id.size() <= longest && id.front() != '.' && id.front() != '-' &&
           id.find("..") == std::string_view::npos &&
           id.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-") == std::string_view::npos;
}

ueid_list ueid_list::parse(std::string_view text) noexcept {
    ueid_list list;
    while (!text.empty() && list.count_ < capacity) {
        const std::string_view id = trimmed(take_until(text, "\n"));
        if (is_valid(id) && !list.contains(id)) list.ids_[list.count_++] << id;
    }
    return list;
}

ueid_list ueid_list::load() noexcept {
    const descriptor_guard guard;
    std::array<char, 512> buffer{};
    const int directory = run_directory::fd();
    if (directory < 0) return {};
    return parse(brief_file{directory, file_name, O_RDONLY | O_NOFOLLOW}.read(buffer));
}

bool ueid_list::contains(std::string_view id) const noexcept {
    return std::any_of(ids().begin(), ids().end(), [&](const ueid& known) { return known.view() == id; });
}

}  // namespace usersmc::config
