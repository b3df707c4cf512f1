#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace usersmc::netns {

/// Ties an interface, or one port of an RDMA device, to a physical network. Neither need exist yet.
struct pnet_entry {
    std::string id;
    /// Exactly one of these two is set.
    std::string interface;
    std::string device;
    std::uint8_t port = 1;

    [[nodiscard]] bool names(std::string_view device_name, int number) const noexcept;
    bool operator==(const pnet_entry&) const = default;
};

/// One namespace's table. Each interface and each port has at most one id; an id may have many of both.
/// Names match in any letter case.
class pnet_table {
public:
    /// Takes the entry as it is. config::add_pnet_entry checks it first.
    void add(pnet_entry entry) { entries_.push_back(std::move(entry)); }
    /// Removes every entry with this id. False if there was none.
    bool remove(std::string_view id);

    [[nodiscard]] const std::vector<pnet_entry>& entries() const noexcept { return entries_; }
    /// Each of these two is empty for none.
    [[nodiscard]] std::string_view id_of_interface(std::string_view name) const noexcept;
    [[nodiscard]] std::string_view id_of_port(std::string_view device, int number) const noexcept;

private:
    std::vector<pnet_entry> entries_;
};

}  // namespace usersmc::netns
